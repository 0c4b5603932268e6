/* Values, and the shared, immutable blobs that hold large ones.
 *
 * A blob lets a value be queued for several sockets without a copy. Any thread may hold or drop
 * one; the last drop calls `release` on that thread, whatever locks it holds. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

struct blob {
    atomic_uint holders;
    uint32_t piece_count;
    const struct iovec *pieces; /* none is empty */
    void (*release)(struct blob *blob);
};

/* `size` bytes: all of `blob` if that is set, else those at `data`. It owns neither. */
struct value {
    const char *data;
    struct blob *blob;
    uint32_t size;
};

static inline struct blob *blob_hold(struct blob *blob) {
    atomic_fetch_add_explicit(&blob->holders, 1, memory_order_relaxed);
    return blob;
}

/* NULL is allowed. */
static inline void blob_drop(struct blob *blob) {
    if (blob && atomic_fetch_sub_explicit(&blob->holders, 1, memory_order_acq_rel) == 1)
        blob->release(blob);
}

/* A heap blob of one piece, which the caller holds and must fill through `*bytes`. */
struct blob *blob_create(size_t size, char **bytes);

/* The same bytes in a blob that the caller now holds: the value's own, or a copy on the heap. An
 * empty value needs none. */
struct value value_keep(struct value value);

/* Copies the bytes to `to` and returns the end of the copy. */
char *value_copy(struct value value, char *to);

/* Copies `size` of them, from `offset` on. */
void value_copy_part(struct value value, size_t offset, size_t size, char *to);

bool value_equals(struct value value, const char *bytes, size_t size);
