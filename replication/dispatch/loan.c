#include "replication/dispatch/loan.h"

#include <stdlib.h>
#include <string.h>

struct loan {
    struct blob blob;
    struct iovec piece;
    struct budget_share *share;
    size_t copied_bytes; /* 0 while the piece is the client's */
};

static void release(struct blob *blob) {
    struct loan *loan = CONTAINER_OF(blob, struct loan, blob);
    if (loan->copied_bytes) free(loan->piece.iov_base);
    budget_hold(loan->share, &loan->copied_bytes, 0);
    free(loan);
}

NOINLINE struct blob *loan_create(struct budget_share *share, const char *data, size_t size) {
    CHECK(size);
    struct loan *loan = must_realloc(NULL, 1, sizeof *loan);
    *loan = (struct loan){
        .blob = {.holders = 1, .piece_count = 1, .pieces = &loan->piece, .release = release},
        .piece = {(void *)data, size},
        .share = share};
    return &loan->blob;
}

NOINLINE void loan_take_copy(struct blob *blob) {
    struct loan *loan = CONTAINER_OF(blob, struct loan, blob);
    if (loan->copied_bytes) return;
    size_t size = loan->piece.iov_len;
    loan->piece.iov_base = memcpy(must_realloc(NULL, size, 1), loan->piece.iov_base, size);
    budget_hold(loan->share, &loan->copied_bytes, size);
}

NOINLINE void loan_end(struct blob *blob) {
    if (atomic_load_explicit(&blob->holders, memory_order_relaxed) > 1) loan_take_copy(blob);
    blob_drop(blob);
}
