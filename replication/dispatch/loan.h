/* A client's large value, lent to a link so that it is forwarded without a copy.
 *
 * It is a blob that points into the client's input. That lasts only as long as the write's job, so
 * a loan that is still needed when the job ends must first take a copy. One worker's thread only.
 */
#pragma once

#include "base/blob.h"
#include "base/budget.h"

/* Below this, a copy costs less. */
enum { LOAN_LEAST_BYTES = 8 << 10 };

/* The caller holds the result. */
struct blob *loan_create(struct budget_share *share, const char *data, size_t size);

/* From here on the loan has bytes of its own, which count in the share. */
void loan_take_copy(struct blob *blob);

/* Drops the caller's hold. The client's input is not needed after that. */
void loan_end(struct blob *blob);

/* The bytes, until the loan next changes. */
static inline struct value loan_value(const struct blob *blob) {
    return (struct value){.data = blob->pieces->iov_base, .size = (uint32_t)blob->pieces->iov_len};
}
