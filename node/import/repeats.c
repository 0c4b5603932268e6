#include "node/import/repeats.h"

#include "base/check.h"

#include <stdlib.h>

enum { KEYS_PER_CELL = 4, MOST_CELLS = 8 << 20, BITS_PER_KEY = 4 };

/* All of a key's bits are in one cell, so it costs one cache miss. */
struct repeat_cell {
    uint64_t seen, repeated;
};

void repeats_init(struct repeats *repeats, uint64_t key_count) {
    repeats->cell_count = MIN_OF(key_count / KEYS_PER_CELL + 1, (uint64_t)MOST_CELLS);
    repeats->cells = must_calloc(repeats->cell_count, sizeof *repeats->cells);
}

void repeats_free(struct repeats *repeats) {
    free(repeats->cells);
}

static struct repeat_cell *locate(const struct repeats *repeats, uint64_t hash, uint64_t *bits) {
    *bits = 0;
    for (int i = 0; i < BITS_PER_KEY; i++) *bits |= UINT64_C(1) << (hash >> 6 * i & 63);
    return &repeats->cells[(hash >> 32) * repeats->cell_count >> 32];
}

void repeats_add(struct repeats *repeats, uint64_t hash) {
    uint64_t bits = 0;
    struct repeat_cell *cell = locate(repeats, hash, &bits);
    if ((cell->seen & bits) == bits) cell->repeated |= bits;
    cell->seen |= bits;
}

bool repeats_may_have(const struct repeats *repeats, uint64_t hash) {
    uint64_t bits = 0;
    return (locate(repeats, hash, &bits)->repeated & bits) == bits;
}
