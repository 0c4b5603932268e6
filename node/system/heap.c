#include "node/system/heap.h"

#include "base/check.h"

#include <malloc.h>
#include <stdlib.h>

enum { KEPT_HEAP_BYTES = 16 << 20, LARGE_FREE_BYTES = 64 << 10 };

void heap_configure(void) {
    /* Buffers for large values come and go; mapping each afresh would cost more than the copy. */
    mallopt(M_MMAP_THRESHOLD, 4 << 20);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
}

/* malloc_trim leaves the top of a thread's own heap, which only a large free gives back. */
void heap_trim(void) {
    mallopt(M_TRIM_THRESHOLD, 0);
    void *volatile large = must_realloc(NULL, LARGE_FREE_BYTES, 1);
    free(large);
    mallopt(M_TRIM_THRESHOLD, KEPT_HEAP_BYTES);
    malloc_trim(0);
}
