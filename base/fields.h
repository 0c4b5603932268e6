/* MessagePack maps with small numbers for keys: the form of everything that must be able to grow.
 *
 * A reader skips keys that it does not know, and takes a missing one for zero or empty. So a later
 * release may add keys, as long as zero means what earlier releases do. A key's number is never
 * reused. Writers leave zeros out. */
#pragma once

#include "base/wire.h"

/* Writing. Finish an inner map or array before adding to the outer one. */

struct map_writer {
    struct buffer *out;
    size_t start; /* of the map's header in `out` */
    uint32_t count;
};

struct map_writer map_begin(struct buffer *out);
void map_end(struct map_writer *map);

void map_put_uint(struct map_writer *map, uint32_t key, uint64_t number);
void map_put_bytes(struct map_writer *map, uint32_t key, const void *data, size_t size);
void map_put_text(struct map_writer *map, uint32_t key, const char *text);

/* The caller appends one value to the result. */
struct buffer *map_put_key(struct map_writer *map, uint32_t key);

/* The caller appends that many values to the result, with wire_put functions or map_begin. */
struct buffer *map_put_array(struct map_writer *map, uint32_t key, size_t count);

/* The same for an array that is an item of another. */
void array_begin(struct buffer *out, size_t count);

/* Reading, with msgpack-c. The first error sticks, and every later read gives zero, so a decoder
 * checks once, before it acts. */

enum { DOCUMENT_MAX_VALUES = 1 << 20, DOCUMENT_MAX_DEPTH = 16 };

struct document {
    msgpack_zone zone;
    msgpack_object root;
    bool failed;
};

/* A value in a document, or the lack of one. */
struct field {
    const msgpack_object *object;
    struct document *document;
};

/* Parses bytes that may hold anything, and must outlive the document. They must be exactly one map.
 * Declared sizes are checked first, since msgpack-c allocates whatever is declared. Always close
 * it; that returns whether all went well. */
struct field document_open(struct document *document, const void *data, size_t size);
bool document_close(struct document *document);

static inline bool field_is_good(struct field field) {
    return !field.document->failed;
}

/* Marks the document as bad, and returns 0. */
static inline uint64_t field_fail(struct field field) {
    field.document->failed = true;
    return 0;
}

/* A value of another type, or beyond the limit, is an error. */
struct field map_field(struct field map, uint32_t key);
size_t field_count(struct field array, size_t most);
struct field field_at(struct field array, size_t index); /* below field_count */
uint64_t field_uint(struct field field, uint64_t most);
const char *field_bytes(struct field field, size_t most, size_t *size);
void field_string(struct field field, char *text, size_t capacity); /* refuses control characters */

static inline uint64_t map_uint(struct field map, uint32_t key, uint64_t most) {
    return field_uint(map_field(map, key), most);
}

static inline uint64_t map_u64(struct field map, uint32_t key) {
    return map_uint(map, key, UINT64_MAX);
}

static inline uint32_t map_u32(struct field map, uint32_t key) {
    return (uint32_t)map_uint(map, key, UINT32_MAX);
}

static inline bool map_bool(struct field map, uint32_t key) {
    return map_uint(map, key, 1);
}
