/* Writes and reads the blocks of item_format.h in order, on a file or a pipe. Calls block. Memory
 * is that of one block. The descriptor stays the caller's. */
#pragma once

#include "node/items/item_format.h"
#include "node/system/failure.h"

/* Set `fd`, and zero the rest. The first error sticks, and nothing more is written. */
struct item_writer {
    int fd;
    int error;      /* an errno, or 0 */
    uint64_t bytes; /* written */

    uint64_t checksum;
    struct buffer pending; /* whole blocks, and then the open one */
    size_t open_at;
    uint8_t open_kind; /* 0: none is open */
    uint64_t items_ms; /* the open block's time */
};

void item_writer_begin(struct item_writer *writer, const struct file_head *head);
void item_writer_add_vnode(struct item_writer *writer, const struct vnode_head *head);

/* The item's lifetime counts from `at_ms`. */
void item_writer_add(struct item_writer *writer, const struct record *item, uint64_t at_ms);

/* Frees the writer's memory. Only a whole file gets its last block. False if there was an error. */
bool item_writer_end(struct item_writer *writer, bool is_whole);

/* Set `fd`, and zero the rest. */
struct item_reader {
    int fd;
    bool is_read_once;      /* so the system's cache of the file makes way for the items */
    struct failure failure; /* says what is wrong with the file, as in "is cut short" */
    uint64_t bytes;         /* taken */

    uint64_t checksum;
    struct buffer input;
};

/* What these give lasts until the next call. */
bool item_reader_begin(struct item_reader *reader, struct file_head *head);

/* Gives the next block, of whatever kind. Stop at BLOCK_END, after which the file must end. */
bool item_reader_next(struct item_reader *reader, struct block *block);

/* For a block whose checksum is right and whose contents are not. Always false. */
bool item_reader_reject(struct item_reader *reader);

void item_reader_free(struct item_reader *reader);
