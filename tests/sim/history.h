/* The checker: each key's history, and the promises that are held against it.
 *
 * A key's history is the list of decisions that primaries made about it, in true time, each with
 * the item before and after. A decision happens between its request and its answer, so the list is
 * a candidate for the one order in which the writes took effect. The checks prove that it is one:
 *
 * - An answer is the result of exactly one decision about that request.
 * - Whatever anyone sees of the key (a client's read, a primary about to decide, a copy at rest) is
 *   the outcome of a decision no older than the last acknowledged one, with the lifetime that this
 *   decision gave it, and not from before an acknowledged flush. So nothing is stale, and each add,
 *   cas, incr and append builds on all that was acknowledged before it.
 * - Seeing nothing needs a reason: a delete, an expiry, a flush, that item's eviction, or a vnode
 * that the ring started again empty, which the world's `service` may forbid in turn.
 *
 * A decision that is never acknowledged binds nobody: it may be seen or not, in either order. */
#pragma once

#include "tests/sim/clients.h"

enum presence { ITEM_ABSENT, ITEM_HELD, ITEM_PRESENT };

struct item_state {
    uint64_t token;
    uint64_t digest; /* 0: the bytes were not seen */
    int64_t ttl_ms;
    uint32_t flags, size;
    enum presence presence;
};

struct item_state item_state_of(const struct record *record);

struct history *history_create(struct world *world);
void history_destroy(struct history *history);

/* Keys are numbered from 0. The result has no hash. */
struct key history_key(const struct history *history, uint32_t key);
uint32_t history_key_number(const struct key *key);

/* The token that the key had `back` decisions ago, for a client to compare with. */
uint64_t history_recall_token(const struct history *history, uint32_t key, uint32_t back);

/* Some node evicted the key's item, or declined it, for lack of memory. */
void history_note_eviction(struct history *history, uint32_t key);

/* Whether that may have happened to the item that the key should have now. */
bool history_may_be_evicted(const struct history *history, uint32_t key);

void history_note_flush(struct history *history, const struct call *call);

/* Whether a delayed flush may have been put off by another. A copy whose clock had just reached the
 * first deadline has then emptied itself alone. */
bool history_has_postponed_flush(const struct history *history);

/* The running worker, as a primary, decided a request. */
void history_judge_decision(struct history *history, const struct request *request,
                            const struct item_state *before, const struct item_state *after,
                            const struct result *result);

/* The running worker served a read and found nothing. */
void history_judge_miss(struct history *history, uint32_t key);

/* The running worker could not read the key's item from its disk. A read may miss for that reason
 * only once every copy that is in sync has failed so. */
void history_note_unreadable(struct history *history, uint32_t key);

void history_judge_answer(struct history *history, const struct call *call);

/* What a node that is in sync holds now. */
void history_judge_copy(struct history *history, uint32_t key, const struct node *node,
                        const struct item_state *state);

/* Calls `handler` once, just after the next decision that this node makes to change an item. */
void history_after_next_change(struct history *history, struct node *node, event_handler *handler,
                               void *subject);
