/* Assertions and allocation that stop the process on failure.
 *
 * CHECK stays on in release builds. It is for our own mistakes; bytes from a client, a peer or a
 * file get an error instead. */
#pragma once

#include <stddef.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CHECK(condition) (LIKELY(condition) ? (void)0 : check_fail(#condition, __FILE__, __LINE__))

/* A function on every request's way takes in all that it calls, across files in a release build,
 * down to those marked NOINLINE. A COLD one is also kept out of the way. */
#define FLATTEN __attribute__((flatten))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((noinline, cold))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - (offsetof(type, member))))
#define MIN_OF(a, b) ((a) < (b) ? (a) : (b))
#define MAX_OF(a, b) ((a) > (b) ? (a) : (b))

enum { CACHE_LINE_BYTES = 64 };

/* Without the empty statement, GCC deletes calls to a function that only prefetches. */
static inline void prefetch(const void *place) {
    __builtin_prefetch(place);
    __asm__ volatile("");
}

_Noreturn void check_fail(const char *condition, const char *file, int line);

/* Zeroed heap memory for `count` elements. Never NULL; release it with free(). */
__attribute__((returns_nonnull, malloc)) void *must_calloc(size_t count, size_t size);

/* The same, for a type that is aligned to a cache line. */
__attribute__((returns_nonnull, malloc)) void *must_calloc_aligned(size_t count, size_t size);

/* Resizes to `count` elements and leaves new ones uninitialised. Never NULL. */
__attribute__((returns_nonnull)) void *must_realloc(void *memory, size_t count, size_t size);
