#include "base/outbox.h"

/* Below this, a copy costs less than one more piece in a gathered write. */
enum { SMALLEST_SPLICE_BYTES = 4096 };

struct splice {
    struct blob *blob;
    size_t place; /* how many plain bytes, ever, come before it */
    size_t size, sent;
};

static struct splice *splice_at(const struct outbox *outbox, size_t index) {
    if (index >= buffer_size(&outbox->splices) / sizeof(struct splice)) return NULL;
    return (struct splice *)(void *)buffer_data(&outbox->splices) + index;
}

size_t outbox_count_memory(const struct outbox *outbox) {
    const struct splice *first = splice_at(outbox, 0);
    return outbox->bytes.capacity + outbox->spliced_size + (first ? first->sent : 0);
}

void outbox_free(struct outbox *outbox) {
    outbox_consume(outbox, outbox_size(outbox));
    buffer_free(&outbox->bytes);
    buffer_free(&outbox->splices);
}

NOINLINE void outbox_add_blob(struct outbox *outbox, struct value value) {
    if (value.size < SMALLEST_SPLICE_BYTES) {
        buffer_commit(&outbox->bytes,
                      value_copy(value, buffer_reserve(&outbox->bytes, value.size)));
        return;
    }
    struct splice splice = {.blob = blob_hold(value.blob),
                            .place = outbox->bytes_sent + buffer_size(&outbox->bytes),
                            .size = value.size};
    buffer_append(&outbox->splices, &splice, sizeof splice);
    outbox->spliced_size += value.size;
}

static size_t peek_splice(const struct splice *splice, struct iovec *pieces, size_t most) {
    size_t count = 0;
    size_t skip = splice->sent;
    for (uint32_t i = 0; i < splice->blob->piece_count && count < most; i++) {
        struct iovec piece = splice->blob->pieces[i];
        if (skip < piece.iov_len)
            pieces[count++] = (struct iovec){(char *)piece.iov_base + skip, piece.iov_len - skip};
        skip -= MIN_OF(skip, piece.iov_len);
    }
    return count;
}

size_t outbox_peek(const struct outbox *outbox, struct iovec *pieces, size_t most) {
    size_t count = 0;
    size_t from = 0;
    for (size_t i = 0; count < most; i++) {
        const struct splice *splice = splice_at(outbox, i);
        size_t to = splice ? splice->place - outbox->bytes_sent : buffer_size(&outbox->bytes);
        if (to > from)
            pieces[count++] = (struct iovec){buffer_data(&outbox->bytes) + from, to - from};
        if (!splice) break;
        from = to;
        count += peek_splice(splice, pieces + count, most - count);
    }
    return count;
}

void outbox_consume(struct outbox *outbox, size_t size) {
    CHECK(size <= outbox_size(outbox));
    while (size) {
        struct splice *splice = splice_at(outbox, 0);
        size_t plain = splice ? MIN_OF(size, splice->place - outbox->bytes_sent) : size;
        buffer_consume(&outbox->bytes, plain);
        outbox->bytes_sent += plain;
        size -= plain;
        if (!splice) break;
        size_t spliced = MIN_OF(size, splice->size - splice->sent);
        splice->sent += spliced;
        outbox->spliced_size -= spliced;
        size -= spliced;
        if (splice->sent < splice->size) break;
        blob_drop(splice->blob);
        buffer_consume(&outbox->splices, sizeof *splice);
    }
}
