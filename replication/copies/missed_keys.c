#include "replication/copies/missed_keys.h"

#include <stdlib.h>

/* Repeats are removed when the list has doubled, and grown by this many keys. */
enum { LEAST_GROWTH = 16 };

void missed_free(struct missed_keys *missed) {
    key_list_free(&missed->keys);
    free(missed->siblings);
}

static bool is_same_copy(struct copy_id a, struct copy_id b) {
    return a.member == b.member && a.replica_epoch == b.replica_epoch;
}

static void count_bytes(const struct missed_keys *missed, struct missed_budget *budget,
                        size_t bytes_before) {
    CHECK(budget->used_bytes >= bytes_before);
    budget->used_bytes += missed->keys.bytes.capacity - bytes_before;
}

static void remove_sibling(struct missed_keys *missed, uint32_t index) {
    CHECK(index < missed->sibling_count);
    missed->siblings[index] = missed->siblings[--missed->sibling_count];
}

static void stop_logging_if_idle(struct missed_keys *missed, struct missed_budget *budget) {
    for (uint32_t i = 0; i < missed->sibling_count; i++)
        if (missed->siblings[i].left_in) return;
    size_t bytes_before = missed->keys.bytes.capacity;
    key_list_free(&missed->keys);
    count_bytes(missed, budget, bytes_before);
    missed->compacted_count = 0;
    missed->is_logging = false;
}

void missed_give_up(struct missed_keys *missed, struct missed_budget *budget) {
    for (uint32_t i = missed->sibling_count; i--;)
        if (missed->siblings[i].left_in) remove_sibling(missed, i);
    stop_logging_if_idle(missed, budget);
}

void missed_forget(struct missed_keys *missed, struct missed_budget *budget) {
    missed->sibling_count = 0;
    stop_logging_if_idle(missed, budget);
}

/* A sibling that finds no place is simply not known, and will be filled afresh. */
static void add_sibling(struct missed_keys *missed, struct sibling sibling) {
    if (missed->sibling_count == MOST_SIBLINGS) return;
    missed->siblings = must_realloc(missed->siblings, missed->sibling_count + 1, sizeof sibling);
    missed->siblings[missed->sibling_count++] = sibling;
}

static const struct sibling *find_sibling(const struct missed_keys *missed, struct copy_id id) {
    for (uint32_t i = 0; i < missed->sibling_count; i++)
        if (is_same_copy(missed->siblings[i].id, id)) return &missed->siblings[i];
    return NULL;
}

static bool set_includes(const struct in_sync_set *set, struct copy_id id) {
    for (uint32_t i = 0; i < set->count; i++)
        if (is_same_copy(set->copies[i], id)) return true;
    return false;
}

bool missed_follow_set(struct missed_keys *missed, struct missed_budget *budget,
                       const struct in_sync_set *set, uint16_t self, const struct key_list *dirty) {
    bool has_leaver = false;
    for (uint32_t i = 0; i < missed->sibling_count; i++) {
        struct sibling *sibling = &missed->siblings[i];
        if (sibling->left_in || set_includes(set, sibling->id)) continue;
        sibling->left_in = MAX_OF(set->epoch, 1U);
        has_leaver = missed->is_logging = true;
    }
    if (has_leaver) {
        size_t bytes_before = missed->keys.bytes.capacity;
        key_list_add_all(&missed->keys, dirty);
        count_bytes(missed, budget, bytes_before);
    }
    bool has_newcomer = false;
    for (const struct copy_id *id = set->copies; id < set->copies + set->count; id++) {
        if (id->member == self || find_sibling(missed, *id)) continue;
        add_sibling(missed, (struct sibling){.id = *id});
        has_newcomer = true;
    }
    return has_leaver || has_newcomer;
}

void missed_adopt(struct missed_keys *missed, struct sibling sibling) {
    if (find_sibling(missed, sibling.id)) return;
    add_sibling(missed, sibling);
    missed->is_logging |= sibling.left_in != 0;
}

void missed_begin_empty(struct missed_keys *missed, const struct ring *ring, uint16_t vnode) {
    CHECK(!missed->sibling_count && !missed->keys.count);
    const struct away_copies *away = &ring->away[vnode];
    for (const struct away_copy *copy = away->copies; copy < away->copies + away->count; copy++) {
        if (!copy->is_last || copy->depth || copy->member == ring->self) continue;
        missed_adopt(missed, (struct sibling){.id = {copy->replica_epoch, copy->member},
                                              .left_in = ring->epoch,
                                              .is_older = true});
    }
}

const struct sibling *missed_find_away(const struct missed_keys *missed, const struct ring *ring,
                                       uint16_t vnode, uint16_t member) {
    const struct away_copy *copy = away_copies_find(&ring->away[vnode], member);
    const struct sibling *sibling =
        copy ? find_sibling(missed, (struct copy_id){copy->replica_epoch, member}) : NULL;
    if (!sibling || !sibling->left_in || (sibling->is_older && !copy->is_last)) return NULL;
    CHECK(missed->is_logging);
    return sibling;
}

void missed_keep_chain(struct missed_keys *missed, struct missed_budget *budget,
                       const struct ring *ring, uint16_t vnode) {
    for (uint32_t i = missed->sibling_count; i--;) {
        uint16_t member = missed->siblings[i].id.member;
        if (missed_find_away(missed, ring, vnode, member) != &missed->siblings[i] ||
            !away_copies_find(&ring->away[vnode], member)->depth)
            remove_sibling(missed, i);
    }
    stop_logging_if_idle(missed, budget);
}

void missed_follow_ring(struct missed_keys *missed, struct missed_budget *budget,
                        const struct ring *ring, uint16_t vnode) {
    if (!missed->is_logging) return;
    for (uint32_t i = missed->sibling_count; i--;) {
        const struct sibling *sibling = &missed->siblings[i];
        if (sibling->left_in && sibling->left_in <= ring->epoch &&
            missed_find_away(missed, ring, vnode, sibling->id.member) != sibling)
            remove_sibling(missed, i);
    }
    stop_logging_if_idle(missed, budget);
}

NOINLINE void missed_add(struct missed_keys *missed, struct missed_budget *budget,
                         const struct key *key) {
    CHECK(missed->is_logging);
    size_t bytes_before = missed->keys.bytes.capacity;
    key_list_add(&missed->keys, key);
    if (missed->keys.count >= 2 * missed->compacted_count + LEAST_GROWTH) {
        key_list_compact(&missed->keys);
        missed->compacted_count = missed->keys.count;
    }
    count_bytes(missed, budget, bytes_before);
    if (budget->used_bytes > budget->limit_bytes) missed_give_up(missed, budget);
}
