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

struct value value_keep(struct value value) {
    if (value.blob) return (struct value){.blob = blob_hold(value.blob), .size = value.size};
    if (!value.size) return (struct value){.data = ""};
    struct heap_blob *copy = must_realloc(NULL, 1, sizeof *copy + value.size);
    memcpy(copy->bytes, value.data, value.size);
    copy->piece = (struct iovec){copy->bytes, value.size};
    copy->blob = (struct blob){1, 1, &copy->piece, release_heap_blob};
    return (struct value){.blob = &copy->blob, .size = value.size};
}

char *value_copy(struct value value, char *to) {
    if (!value.blob) return value.size ? mempcpy(to, value.data, value.size) : to;
    for (uint32_t i = 0; i < value.blob->piece_count; i++)
        to = mempcpy(to, value.blob->pieces[i].iov_base, value.blob->pieces[i].iov_len);
    return to;
}
