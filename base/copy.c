#include "base/copy.h"

#include "base/check.h"

#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>

char *copy_past_cache(char *to, const char *from, size_t size) {
    size_t done = MIN_OF(-(uintptr_t)to % sizeof(__m128i), size);
    memcpy(to, from, done);
    for (; done + sizeof(__m128i) <= size; done += sizeof(__m128i))
        _mm_stream_si128((void *)(to + done), _mm_loadu_si128((const void *)(from + done)));
    _mm_sfence();
    return mempcpy(to + done, from + done, size - done);
}
#else
char *copy_past_cache(char *to, const char *from, size_t size) {
    return mempcpy(to, from, size);
}
#endif
