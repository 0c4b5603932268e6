/* Searching an array that is in order of id. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint64_t sorted_id_fn(const void *items, size_t index);

/* The index of the first item with at least this id, or `count`. */
static inline size_t sorted_seek(const void *items, size_t count, sorted_id_fn *id_at,
                                 uint64_t id) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (id_at(items, middle) < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
