#include "base/blob.h"

#include "base/check.h"

#include <stdlib.h>
#include <string.h>

struct heap_blob {
    struct blob blob;
    struct iovec piece;
    char bytes[];
};

static void release_heap_blob(struct blob *blob) {
    free(blob);
}

struct blob *blob_create(size_t size, char **bytes) {
    struct heap_blob *self = must_realloc(NULL, 1, sizeof *self + size);
    self->piece = (struct iovec){self->bytes, size};
    self->blob = (struct blob){1, 1, &self->piece, release_heap_blob};
    *bytes = self->bytes;
    return &self->blob;
}

struct value value_keep(struct value value) {
    if (value.blob) return (struct value){.blob = blob_hold(value.blob), .size = value.size};
    if (!value.size) return (struct value){.data = ""};
    char *bytes;
    struct blob *copy = blob_create(value.size, &bytes);
    memcpy(bytes, value.data, value.size);
    return (struct value){.blob = copy, .size = value.size};
}

char *value_copy(struct value value, char *to) {
    if (!value.blob) return value.size ? mempcpy(to, value.data, value.size) : to;
    for (uint32_t i = 0; i < value.blob->piece_count; i++)
        to = mempcpy(to, value.blob->pieces[i].iov_base, value.blob->pieces[i].iov_len);
    return to;
}

void value_copy_part(struct value value, size_t offset, size_t size, char *to) {
    CHECK(offset + size <= value.size);
    if (!value.blob) {
        if (size) memcpy(to, value.data + offset, size);
        return;
    }
    for (const struct iovec *piece = value.blob->pieces; size; piece++) {
        size_t skipped = MIN_OF(offset, piece->iov_len);
        size_t step = MIN_OF(size, piece->iov_len - skipped);
        to = mempcpy(to, (const char *)piece->iov_base + skipped, step);
        offset -= skipped;
        size -= step;
    }
}

bool value_equals(struct value value, const char *bytes, size_t size) {
    if (value.size != size) return false;
    if (!value.blob) return !size || !memcmp(value.data, bytes, size);
    for (uint32_t i = 0; i < value.blob->piece_count; i++) {
        const struct iovec *piece = &value.blob->pieces[i];
        if (memcmp(piece->iov_base, bytes, piece->iov_len) != 0) return false;
        bytes += piece->iov_len;
    }
    return true;
}
