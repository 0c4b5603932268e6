/* An input as a list of steps: a kind byte, its bytes, and a separator. With no lengths in it, a
 * mutation that adds or drops bytes changes one step and leaves the others whole. */
#pragma once

#include "base/wire.h"

struct step {
    uint8_t kind;
    const uint8_t *data;
    size_t size;
};

void script_add(struct buffer *script, struct step step);

/* False at the end. */
bool script_next(struct wire_reader *script, struct step *step);

/* The step's byte at `index`, or 0 past its end. */
static inline uint8_t step_byte(struct step step, size_t index) {
    return index < step.size ? step.data[index] : 0;
}

/* A copy on the heap, of the exact size, so that the sanitizer sees a read past its end. */
void *exact_copy(const void *data, size_t size);
