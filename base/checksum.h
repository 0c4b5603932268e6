/* Checksums of stored bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The same number as hash_bytes gives, but several times faster for kilobytes. */
uint64_t checksum_bytes(const void *data, size_t size, uint64_t seed);
