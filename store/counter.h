/* Values as the decimal numbers of incr and decr. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { COUNTER_MAX_DIGITS = 20 };

/* Accepts what memcached does: spaces, a sign, digits, and then the end, a NUL or a space followed
 * by anything. A negative number wraps, and is refused unless that brings it below 2^63. */
bool counter_parse(const char *text, size_t size, uint64_t *number);

/* Writes the digits and returns how many there are. */
uint32_t counter_print(uint64_t number, char digits[COUNTER_MAX_DIGITS]);
