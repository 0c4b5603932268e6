/* Tells which keys of a list are in it more than once, in bounded memory: a Bloom filter of the
 * keys, and another of those that the first already had. It never misses a repeat, and takes about
 * one other key in 500 for one. Beyond 30 million keys it errs more and more often. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct repeats {
    struct repeat_cell *cells;
    size_t cell_count;
};

/* For a list of this many keys. */
void repeats_init(struct repeats *repeats, uint64_t key_count);
void repeats_free(struct repeats *repeats);

/* Keys are known by their hashes. Calls in a tight loop overlap their cache misses. */
void repeats_add(struct repeats *repeats, uint64_t hash);
bool repeats_may_have(const struct repeats *repeats, uint64_t hash);
