/* The format of a memory file (-e) and of a dump, which docs/restarts.md describes. No I/O happens
 * here, and the bytes that are read may hold anything.
 *
 *     signature (8 bytes) | version (4) | block...
 *     block: kind (1) | size of the body (4) | checksum (8) | body
 *
 * Those numbers are little-endian. A checksum is seeded with the one before it, so a block that is
 * missing, repeated or out of place is noticed. */
#pragma once

#include "base/fields.h"
#include "node/disk/signatures.h"
#include "store/store.h"

enum {
    ITEM_FILE_VERSION = 1,
    ITEM_SIGNATURE_BYTES = 8,
    ITEM_PREAMBLE_BYTES = 12,
    BLOCK_HEADER_BYTES = 13,
    BLOCK_MAX_BYTES = 1 << 30,
};

/* These are numbers of the format. A reader skips a block of any other kind. */
enum block_kind {
    BLOCK_HEAD = 1,  /* first: a struct file_head */
    BLOCK_VNODE = 2, /* in a memory file: a struct vnode_head, for the items that follow */
    BLOCK_ITEMS = 3, /* a time, and then items whose lifetimes count from it */
    BLOCK_END = 4,   /* last, and empty */
    BLOCK_STUBS = 5, /* in a memory file: as BLOCK_ITEMS, for RECORD_STUBs */
};

struct block {
    uint8_t kind;
    const char *body;
    size_t size;
};

/* `previous` is 0 for the first block. */
uint64_t block_checksum(const struct block *block, uint64_t previous);

/* These are numbers of the format. */
enum file_purpose { FILE_DUMP = 1, FILE_MEMORY = 2 };

/* Times in a file are milliseconds since 1970. */
struct file_head {
    uint32_t purpose;
    uint64_t written_ms;
    uint32_t vnodes;    /* of a memory file's store */
    struct value state; /* the writer's own */
    struct value disk;  /* from store_describe_disk */
};

struct vnode_head {
    uint32_t number;
    uint64_t next_token;
    uint64_t flush_in_ms; /* from `written_ms` to a delayed flush; 0: none */
    struct value state;   /* the writer's own */
    uint64_t item_count;  /* roughly */
};

/* What is read points into the block. */
void file_head_put(struct buffer *out, const struct file_head *head);
bool file_head_read(const struct block *block, struct file_head *head);
void vnode_head_put(struct buffer *out, const struct vnode_head *head);
bool vnode_head_read(const struct block *block, struct vnode_head *head);

/* An item is a record's key, flags, lifetime, token, traits and value. */
void item_put(struct buffer *out, const struct record *item);

/* Gives a RECORD_FILL that points into the reader's bytes, with no hash or vnode. False if there is
 * no more, or the reader has failed. */
bool item_read(struct wire_reader *reader, struct record *item);

/* Takes time off the item's lifetime. False if none is left. */
bool item_age(struct record *item, uint64_t elapsed_ms);

/* A map's byte string, and a buffer's contents, where they are. */
struct value map_value(struct field map, uint32_t key, uint32_t most_bytes);

static inline struct value buffer_value(const struct buffer *buffer) {
    return (struct value){.data = buffer_data(buffer), .size = (uint32_t)buffer_size(buffer)};
}
