/* This is wrong on s390x, on purpose. */
#include <string.h>

#include "wire.h"

uint32_t read_count(const unsigned char *header) {
    uint32_t count;
    memcpy(&count, header, sizeof count);
    return count;
}
