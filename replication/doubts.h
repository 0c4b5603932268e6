/* The keys of a vnode's latest writes, which some copy may not have.
 *
 * Every copy keeps such a list. Whoever is primary after a failure resends the state of all the
 * keys on all the lists, and the copies then agree. A list may hold more than it needs to. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

enum { DOUBTS_KEEP_ALL = INT32_MAX };

struct doubts {
    struct buffer keys; /* oldest first, each after a byte that gives its size */
    uint32_t count;
};

void doubts_free(struct doubts *doubts);

void doubts_forget(struct doubts *doubts);

/* Forgets all but the latest `keep` keys, then adds one. */
void doubts_add(struct doubts *doubts, const struct key *key, uint32_t keep);

/* The distinct keys, hashed for `store`. They point into the list; free() the array. */
struct key *doubts_list(const struct doubts *doubts, const struct store *store, uint16_t vnode,
                        uint32_t *count);
