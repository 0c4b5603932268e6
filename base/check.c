#include "base/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

COLD void check_fail(const char *condition, const char *file, int line) {
    (void)fprintf(stderr, "warmring: internal error at %s:%d: %s\n", file, line, condition);
    abort();
}

static void *or_die(void *memory) {
    if (memory) return memory;
    (void)fputs("warmring: out of memory\n", stderr);
    abort();
}

NOINLINE void *must_calloc(size_t count, size_t size) {
    return or_die(calloc(count ? count : 1, size));
}

void *must_calloc_aligned(size_t count, size_t size) {
    return memset(or_die(aligned_alloc(CACHE_LINE_BYTES, count * size)), 0, count * size);
}

NOINLINE void *must_realloc(void *memory, size_t count, size_t size) {
    return or_die(reallocarray(memory, count ? count : 1, size));
}
