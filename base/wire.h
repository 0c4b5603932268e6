/* MessagePack, as data links use it: a flat run of integers and byte strings. Maps are in fields.h.
 *
 * Writing is msgpack-c's packer. Reading is a cursor of our own, because msgpack-c's unpacker
 * allocates whatever a message declares. The cursor never allocates or passes its end. Its first
 * error sticks, and every later read gives zero, so a decoder checks `failed` once before it acts.
 */
#pragma once

#include "base/buffer.h"

#include <endian.h>
#include <msgpack.h>
#include <stdbool.h>
#include <stdint.h>

/* The most that an integer, or the header of a byte string, takes. */
enum { WIRE_FIELD_BYTES = 9 };

struct wire_room {
    char *start;
    size_t used;
};

static inline int wire_copy_packed(void *context, const char *data, size_t size) {
    struct wire_room *room = context;
    memcpy(room->start + room->used, data, size);
    room->used += size;
    return 0;
}

/* The wire_pack functions write into room that the caller reserved, and return the new end. */
FLATTEN static inline char *wire_pack_uint(char *at, uint64_t number) {
    struct wire_room room = {at, 0};
    msgpack_pack_uint64(&(msgpack_packer){&room, wire_copy_packed}, number);
    return at + room.used;
}

FLATTEN static inline char *wire_pack_int(char *at, int64_t number) {
    struct wire_room room = {at, 0};
    msgpack_pack_int64(&(msgpack_packer){&room, wire_copy_packed}, number);
    return at + room.used;
}

FLATTEN static inline char *wire_pack_bytes_header(char *at, size_t size) {
    struct wire_room room = {at, 0};
    msgpack_pack_bin(&(msgpack_packer){&room, wire_copy_packed}, size);
    return at + room.used;
}

static inline char *wire_pack_bytes(char *at, const void *data, size_t size) {
    at = wire_pack_bytes_header(at, size);
    return size ? mempcpy(at, data, size) : at;
}

/* The wire_put functions append to a buffer. */
void wire_put_uint(struct buffer *buffer, uint64_t number);
void wire_put_bytes(struct buffer *buffer, const void *data, size_t size);

struct wire_reader {
    const uint8_t *at, *end;
    bool failed;
};

static inline struct wire_reader wire_read(const void *data, size_t size) {
    const uint8_t *at = size ? data : "";
    return (struct wire_reader){at, at + size, false};
}

static inline size_t wire_left(const struct wire_reader *reader) {
    return (size_t)(reader->end - reader->at);
}

/* Whether everything was read, and well. */
static inline bool wire_done(const struct wire_reader *reader) {
    return !reader->failed && !wire_left(reader);
}

static inline uint64_t wire_fail(struct wire_reader *reader) {
    reader->at = reader->end;
    reader->failed = true;
    return 0;
}

/* The big-endian number after a type byte from `first` (1 byte wide) to `last`, widths doubling. */
static inline uint64_t wire_get_sized(struct wire_reader *reader, uint8_t first, uint8_t last) {
    if (UNLIKELY(!wire_left(reader) || *reader->at < first || *reader->at > last))
        return wire_fail(reader);
    size_t width = (size_t)1 << (*reader->at++ - first);
    uint64_t number = 0;
    if (LIKELY(wire_left(reader) >= sizeof number))
        memcpy(&number, reader->at, sizeof number);
    else if (wire_left(reader) >= width)
        memcpy(&number, reader->at, width);
    else
        return wire_fail(reader);
    reader->at += width;
    return be64toh(number) >> (64 - 8 * width);
}

/* An unsigned integer; one above `most` is an error. A field mostly has the same width each time,
 * so a branch for each is cheaper than computing it. */
static inline uint64_t wire_get_uint(struct wire_reader *reader, uint64_t most) {
    const uint8_t *at = reader->at;
    uint64_t number = 0;
    if (UNLIKELY(wire_left(reader) < WIRE_FIELD_BYTES)) {
        number =
            wire_left(reader) && *at < 0x80 ? *reader->at++ : wire_get_sized(reader, 0xcc, 0xcf);
    } else if (*at < 0x80) {
        number = *reader->at++;
    } else {
        memcpy(&number, at + 1, sizeof number);
        number = be64toh(number);
        if (*at == 0xcd)
            number >>= 48, reader->at += 3;
        else if (*at == 0xcf)
            reader->at += 9;
        else if (*at == 0xce)
            number >>= 32, reader->at += 5;
        else if (*at == 0xcc)
            number >>= 56, reader->at += 2;
        else
            return wire_fail(reader);
    }
    return LIKELY(number <= most) ? number : wire_fail(reader);
}

/* A signed integer; one outside -most..most is an error. */
static inline int64_t wire_get_int(struct wire_reader *reader, int64_t most) {
    if (!wire_left(reader) || *reader->at < 0xd0)
        return (int64_t)wire_get_uint(reader, (uint64_t)most);
    int64_t number = (int64_t)*reader->at - 256;
    if (*reader->at >= 0xe0) {
        reader->at++;
    } else {
        unsigned spare_bits = 64 - (8U << (*reader->at & 3));
        number = (int64_t)(wire_get_sized(reader, 0xd0, 0xd3) << spare_bits) >> spare_bits;
    }
    return number >= -most && number <= most ? number : (int64_t)wire_fail(reader);
}

/* A byte string of at most `most` bytes. The result points into the message and is never NULL. */
static inline const char *wire_get_bytes(struct wire_reader *reader, size_t most, size_t *size) {
    *size = wire_get_sized(reader, 0xc4, 0xc6);
    if (UNLIKELY(*size > most || *size > wire_left(reader))) *size = wire_fail(reader);
    reader->at += *size;
    return (const char *)reader->at - *size;
}

/* Copies and terminates, unless there is a control character: then `text` is left empty. */
bool wire_copy_text(char *text, const char *data, size_t size);

/* Text, copied to `text` with its terminator. Control characters, or too much, are an error. */
void wire_get_text(struct wire_reader *reader, char *text, size_t capacity);
