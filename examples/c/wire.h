#include <stdint.h>

/* Returns the little-endian count that starts a header. */
uint32_t read_count(const unsigned char *header);
