/* How much a link may carry that its far end has not answered.
 *
 * Each kind of traffic has credit of its own, so large writes never use up that of small ones. The
 * last message may overdraw it. A sender that must wait marks the credit as awaited, and then later
 * senders wait behind it. */
#pragma once

#include "base/budget.h"

enum credit_kind { CREDIT_READS, CREDIT_SMALL, CREDIT_LARGE, CREDIT_KINDS };

enum {
    CREDIT_BYTES = 4 << 20,         /* of each kind, at most */
    CREDIT_TIGHT_BYTES = 256 << 10, /* the same, while memory is short */
    CREDIT_LARGE_BYTES = 64 << 10,  /* values above this are large */

    /* Credit comes back with messages that may linger. Past this much in use, none does. */
    CREDIT_LINGERING_BYTES = CREDIT_TIGHT_BYTES,
};

struct credit {
    size_t used_bytes[CREDIT_KINDS];
    bool awaited[CREDIT_KINDS];
};

/* How much of each kind a link gets now. A link's buffers hold a few times that. */
static inline size_t credit_for_budget(const struct budget *budget) {
    if (budget_is_tight(budget)) return CREDIT_TIGHT_BYTES;
    size_t bytes = MIN_OF(budget->limit_bytes / 64, (size_t)CREDIT_BYTES);
    return MAX_OF(bytes, (size_t)CREDIT_TIGHT_BYTES);
}

static inline enum credit_kind credit_kind_of_write(size_t bytes) {
    return bytes > CREDIT_LARGE_BYTES ? CREDIT_LARGE : CREDIT_SMALL;
}

static inline bool credit_is_free(const struct credit *credit, enum credit_kind kind,
                                  size_t limit_bytes) {
    return credit->used_bytes[kind] < limit_bytes && !credit->awaited[kind];
}

static inline size_t credit_used_by_writes(const struct credit *credit) {
    return credit->used_bytes[CREDIT_SMALL] + credit->used_bytes[CREDIT_LARGE];
}

static inline bool credit_is_awaited(const struct credit *credit) {
    return credit->awaited[CREDIT_SMALL] || credit->awaited[CREDIT_LARGE];
}

/* Before those who wait try again, oldest first. */
static inline void credit_clear_waits(struct credit *credit) {
    credit->awaited[CREDIT_SMALL] = credit->awaited[CREDIT_LARGE] = false;
}
