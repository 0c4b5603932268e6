/* Statistics that one thread at a time writes and any thread may read, without a lock.
 *
 * Writers exclude each other by some lock of their own, and may read the number as a plain
 * variable. Other threads use relaxed_load, and see a recent value that is never torn. Two numbers
 * that are read in turn need not be from the same moment. */
#pragma once

#include <stdint.h>

static inline uint64_t relaxed_load(const uint64_t *number) {
    return __atomic_load_n(number, __ATOMIC_RELAXED);
}

static inline void relaxed_store(uint64_t *number, uint64_t value) {
    __atomic_store_n(number, value, __ATOMIC_RELAXED);
}

/* On x86, GCC makes three instructions of the portable form. One unlocked add does the same, as in
 * Linux's local_t. ThreadSanitizer cannot see into assembly, so it gets the portable form. */
static inline void relaxed_add(uint64_t *number, int64_t change) {
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
    __asm__("addq %1, %0" : "+m"(*number) : "er"(change) : "cc");
#else
    relaxed_store(number, *number + (uint64_t)change);
#endif
}
