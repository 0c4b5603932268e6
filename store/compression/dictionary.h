/* A zstd dictionary and a table of key prefixes, and packing a value with them.
 *
 * A packed value is a zstd frame without the headers that its two sizes imply, which would be a
 * seventh of a small one. It never leaves the process, so it has no version. */
#pragma once

#include "base/blob.h"
#include "store/memory/packing.h"

#include <stdbool.h>
#include <zstd.h>

enum { PACKING_LEVEL = 3 };

/* Any thread that holds it may unpack, and read the prefixes. One thread at a time packs. */
struct dictionary {
    atomic_uint holders;
    char *content;
    size_t content_size;
    ZSTD_DDict *decoder;
    ZSTD_CDict *encoder; /* NULL once it is retired */

    /* The longest come first, and the last is empty. */
    struct key_prefix prefixes[KEY_PREFIXES];
};

/* Takes over `content`, which is from the heap. The caller holds the result, and adds prefixes. */
struct dictionary *dictionary_create(char *content, size_t size);

struct dictionary *dictionary_hold(struct dictionary *dictionary);
void dictionary_drop(struct dictionary *dictionary); /* NULL is allowed */

/* Frees what only packing needs, which is most of its memory. */
void dictionary_retire(struct dictionary *dictionary);

size_t dictionary_count_bytes(const struct dictionary *dictionary);

/* The number of the longest prefix that the key has. */
uint32_t dictionary_find_prefix(const struct dictionary *dictionary, const char *key, size_t size);

/* Never NULL. ZSTD_freeCCtx and ZSTD_freeDCtx release them. */
ZSTD_CCtx *dictionary_create_pack_context(void);
ZSTD_DCtx *dictionary_create_unpack_context(void);

/* What dictionary_pack may write beyond the value's own size. */
enum { PACKING_SLACK_BYTES = 64 };

/* Packs a value into `to`, and sets `packed` to where the result lies in there. That may be no
 * smaller than the value. False if it does not fit. */
bool dictionary_pack(const struct dictionary *dictionary, ZSTD_CCtx *context, struct value value,
                     char *to, struct value *packed);

/* `size` is that of the value that was packed. */
void dictionary_unpack(const struct dictionary *dictionary, ZSTD_DCtx *context, struct value packed,
                       char *to, uint32_t size);
