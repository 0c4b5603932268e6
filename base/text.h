/* Text that goes to a log or a terminal. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The bytes of the control character that UTF-8 text begins with, or 0. It must not be empty. */
static inline size_t text_control_size(const char *text) {
    uint8_t first = (uint8_t)text[0];
    if (first < ' ' || first == 0x7f) return 1;
    return first == 0xc2 && (uint8_t)text[1] >= 0x80 && (uint8_t)text[1] < 0xa0 ? 2 : 0;
}
