#define ZSTD_STATIC_LINKING_ONLY /* for the functions that refer to content instead of copying it  \
                                  */
#include "store/compression/dictionary.h"

#include "base/check.h"

#include <stdlib.h>
#include <string.h>

/* The format is that of RFC 8878. */
enum {
    FRAME_PREAMBLE_BYTES = 6,
    BLOCK_HEADER_BYTES = 3,
    BLOCK_IS_LAST = 1,
    BLOCK_IS_COMPRESSED = 2 << 1,
    BLOCK_SIZE_SHIFT = 3,
    ONE_BLOCK_BYTES = 16 << 10, /* a value up to this size loses its block's header too */
};

/* The magic number; no size, checksum or dictionary id; a window of 2 MiB. */
static const char frame_preamble[FRAME_PREAMBLE_BYTES] = "\x28\xb5\x2f\xfd\x00\x58";

/* The level's own hash tables would be six times the dictionary's size, for little gain. */
static ZSTD_compressionParameters choose_settings(size_t size) {
    ZSTD_compressionParameters settings = ZSTD_getCParams(PACKING_LEVEL, 0, size);
    unsigned size_bits = 31 - (unsigned)__builtin_clz((unsigned)size | 1024);
    settings.hashLog = MIN_OF(settings.hashLog, size_bits - 1);
    settings.chainLog = MIN_OF(settings.chainLog, size_bits - 1);
    return settings;
}

struct dictionary *dictionary_create(char *content, size_t size) {
    struct dictionary *dictionary = must_calloc(1, sizeof *dictionary);
    atomic_init(&dictionary->holders, 1);
    dictionary->content = content;
    dictionary->content_size = size;
    dictionary->decoder = ZSTD_createDDict_byReference(content, size);
    dictionary->encoder = ZSTD_createCDict_advanced(content, size, ZSTD_dlm_byRef, ZSTD_dct_auto,
                                                    choose_settings(size), ZSTD_defaultCMem);
    CHECK(dictionary->decoder && dictionary->encoder);
    return dictionary;
}

struct dictionary *dictionary_hold(struct dictionary *dictionary) {
    atomic_fetch_add_explicit(&dictionary->holders, 1, memory_order_relaxed);
    return dictionary;
}

void dictionary_drop(struct dictionary *dictionary) {
    if (!dictionary || atomic_fetch_sub_explicit(&dictionary->holders, 1, memory_order_acq_rel) > 1)
        return;
    ZSTD_freeCDict(dictionary->encoder);
    ZSTD_freeDDict(dictionary->decoder);
    free(dictionary->content);
    free(dictionary);
}

void dictionary_retire(struct dictionary *dictionary) {
    ZSTD_freeCDict(dictionary->encoder);
    dictionary->encoder = NULL;
}

size_t dictionary_count_bytes(const struct dictionary *dictionary) {
    return sizeof *dictionary + dictionary->content_size + ZSTD_sizeof_DDict(dictionary->decoder) +
           ZSTD_sizeof_CDict(dictionary->encoder);
}

uint32_t dictionary_find_prefix(const struct dictionary *dictionary, const char *key, size_t size) {
    for (uint32_t number = 0;; number++) {
        const struct key_prefix *prefix = &dictionary->prefixes[number];
        size_t last = prefix->size - (size_t)1; /* where prefixes most often differ */
        if (!prefix->size ||
            (last < size && key[last] == prefix->bytes[last] && !memcmp(key, prefix->bytes, last)))
            return number;
    }
}

ZSTD_CCtx *dictionary_create_pack_context(void) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    CHECK(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_dictIDFlag, 0);
    return context;
}

ZSTD_DCtx *dictionary_create_unpack_context(void) {
    ZSTD_DCtx *context = ZSTD_createDCtx();
    CHECK(context);
    return context;
}

/* Writes the headers that a packed value lacks, and returns their size. */
static size_t write_headers(uint32_t size, uint32_t packed_size, char *to) {
    memcpy(to, frame_preamble, sizeof frame_preamble);
    if (size > ONE_BLOCK_BYTES) return FRAME_PREAMBLE_BYTES;
    uint32_t header = packed_size << BLOCK_SIZE_SHIFT | BLOCK_IS_LAST |
                      (packed_size == size ? 0U : BLOCK_IS_COMPRESSED);
    for (size_t i = 0; i < BLOCK_HEADER_BYTES; i++)
        to[FRAME_PREAMBLE_BYTES + i] = (char)(header >> 8 * i);
    return FRAME_PREAMBLE_BYTES + BLOCK_HEADER_BYTES;
}

/* A frame whose headers are not the implied ones counts as a failure. Its window may be smaller. */
bool dictionary_pack(const struct dictionary *dictionary, ZSTD_CCtx *context, struct value value,
                     char *to, struct value *packed) {
    CHECK(!value.blob && value.size <= PACKED_MAX_BYTES);
    ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
    ZSTD_CCtx_refCDict(context, dictionary->encoder);
    size_t size =
        ZSTD_compress2(context, to, value.size + PACKING_SLACK_BYTES, value.data, value.size);
    if (ZSTD_isError(size)) return false;

    char headers[FRAME_PREAMBLE_BYTES + BLOCK_HEADER_BYTES];
    size_t cut = write_headers(value.size, (uint32_t)(size - sizeof headers), headers);
    to[FRAME_PREAMBLE_BYTES - 1] = headers[FRAME_PREAMBLE_BYTES - 1];
    *packed = (struct value){.data = to + cut, .size = (uint32_t)(size - cut)};
    return !memcmp(to, headers, cut);
}

void dictionary_unpack(const struct dictionary *dictionary, ZSTD_DCtx *context, struct value packed,
                       char *to, uint32_t size) {
    char small[FRAME_PREAMBLE_BYTES + BLOCK_HEADER_BYTES + ONE_BLOCK_BYTES];
    char *frame = packed.size <= ONE_BLOCK_BYTES
                      ? small
                      : must_realloc(NULL, 1, FRAME_PREAMBLE_BYTES + packed.size);
    const char *end = value_copy(packed, frame + write_headers(size, packed.size, frame));
    CHECK(ZSTD_decompress_usingDDict(context, to, size, frame, (size_t)(end - frame),
                                     dictionary->decoder) == size);
    if (frame != small) free(frame);
}
