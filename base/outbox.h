/* Bytes waiting for a socket, with large values spliced in by reference.
 *
 * Write small things straight to `bytes` (see buffer.h), and values with outbox_add_value. A zeroed
 * outbox is empty and valid. One thread at a time. */
#pragma once

#include "base/blob.h"
#include "base/buffer.h"

struct outbox {
    struct buffer bytes;
    struct buffer splices; /* blobs, each with its place among `bytes` */
    size_t bytes_sent;     /* of `bytes`, ever */
    size_t spliced_size;   /* blob bytes still to send */
};

void outbox_free(struct outbox *outbox);

/* The memory that it keeps in use. A blob counts in full until the last of it is consumed. */
size_t outbox_count_memory(const struct outbox *outbox);
void outbox_add_blob(struct outbox *outbox, struct value value);

static inline void outbox_add_value(struct outbox *outbox, struct value value) {
    if (UNLIKELY(value.blob))
        outbox_add_blob(outbox, value);
    else
        buffer_append(&outbox->bytes, value.data, value.size);
}

static inline size_t outbox_size(const struct outbox *outbox) {
    return buffer_size(&outbox->bytes) + outbox->spliced_size;
}

/* Describes the front of the outbox in at most `most` pieces, and returns how many. */
size_t outbox_peek(const struct outbox *outbox, struct iovec *pieces, size_t most);

/* Removes the first `size` bytes. */
void outbox_consume(struct outbox *outbox, size_t size);
