#include <stdio.h>

#include "wire.h"

int main(void) {
    const unsigned char header[] = {1, 0, 0, 0};
    uint32_t count = read_count(header);
    if (count != 1) {
        printf("expected 1, got %u\n", count);
        return 1;
    }
    return 0;
}
