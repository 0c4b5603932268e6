#include "ring/lease/lease.h"

#include <stdlib.h>

enum { MAX_GRANTS = 8192 };

void grants_free(struct grants *grants) {
    free(grants->items);
    *grants = (struct grants){0};
}

static bool remember(struct grants *grants, struct grant grant, uint64_t now_ms) {
    for (uint32_t i = 0; i < grants->count;) {
        const struct grant *old = &grants->items[i];
        bool is_same = old->party == grant.party && old->epoch == grant.epoch;
        if (is_same) grant.until_ms = MAX_OF(grant.until_ms, old->until_ms);
        if (is_same || old->until_ms < now_ms)
            grants->items[i] = grants->items[--grants->count];
        else
            i++;
    }
    if (grants->count == MAX_GRANTS) return false;
    if (grants->count == grants->capacity) {
        grants->capacity = MAX_OF(16, 2 * grants->capacity);
        grants->items = must_realloc(grants->items, grants->capacity, sizeof grant);
    }
    grants->items[grants->count++] = grant;
    return true;
}

void grants_raise(struct grants *given, uint64_t boot_id, uint32_t holder_epoch) {
    for (uint32_t i = 0; i < given->count; i++)
        if (given->items[i].party == boot_id)
            given->items[i].epoch = MAX_OF(given->items[i].epoch, holder_epoch);
}

void grants_prolong(struct grants *given, uint64_t boot_id, uint32_t epoch, uint64_t until_ms,
                    uint64_t now_ms) {
    for (uint32_t i = 0; i < given->count; i++) {
        struct grant *grant = &given->items[i];
        if (grant->party == boot_id && grant->epoch < epoch && grant->until_ms >= now_ms)
            grant->until_ms = MAX_OF(grant->until_ms, until_ms);
    }
}

bool grants_give(struct grants *given, uint64_t boot_id, uint32_t epoch, uint32_t length_ms,
                 uint64_t now_ms) {
    CHECK(length_ms <= LEASE_LONGEST_MS);
    uint64_t until_ms = now_ms + LEASE_MEMORY_MS(length_ms);
    return remember(given, (struct grant){boot_id, until_ms, epoch}, now_ms);
}

uint64_t grants_reach_epoch_ms(const struct grants *given, uint32_t epoch) {
    uint64_t from_ms = 0;
    for (uint32_t i = 0; i < given->count; i++)
        if (given->items[i].epoch < epoch) from_ms = MAX_OF(from_ms, given->items[i].until_ms + 1);
    return from_ms;
}

void lease_free(struct lease *lease) {
    grants_free(&lease->grants);
    *lease = (struct lease){0};
}

void lease_note_published(struct lease *lease, uint32_t epoch, const struct voter_set *voters) {
    lease->history[epoch % LEASE_HISTORY] = (struct lease_basis){epoch, *voters};
}

void lease_note_applied(struct lease *lease, uint32_t epoch) {
    const struct lease_basis *basis = &lease->history[epoch % LEASE_HISTORY];
    if (basis->epoch == epoch && epoch > lease->applied.epoch) lease->applied = *basis;
}

void lease_note_grant(struct lease *lease, uint64_t voter, uint32_t epoch, uint64_t asked_ms,
                      uint32_t length_ms, uint64_t now_ms) {
    CHECK(length_ms <= LEASE_LONGEST_MS);
    if (asked_ms <= now_ms)
        remember(&lease->grants, (struct grant){voter, asked_ms + length_ms, epoch}, now_ms);
}

/* The latest time until which a majority of the voters have grants that count. */
static uint64_t supported_until(const struct grants *grants, const struct lease_basis *basis) {
    const struct voter_set *voters = &basis->voters;
    uint64_t ends_ms[VOTERS_MAX] = {0};
    for (uint32_t i = 0; i < grants->count; i++) {
        const struct grant *grant = &grants->items[i];
        for (uint32_t v = 0; v < voters->count; v++)
            if (grant->party == voters->ids[v] && grant->epoch <= basis->epoch)
                ends_ms[v] = MAX_OF(ends_ms[v], grant->until_ms);
    }
    uint64_t until_ms = 0;
    for (uint32_t v = 0; v < voters->count; v++) {
        uint32_t backers = 0;
        for (uint32_t other = 0; other < voters->count; other++)
            backers += ends_ms[other] >= ends_ms[v];
        if (backers >= voter_set_majority(voters)) until_ms = MAX_OF(until_ms, ends_ms[v]);
    }
    return until_ms;
}

static uint64_t follow_applied(struct lease *lease, uint64_t now_ms) {
    uint64_t until_ms = supported_until(&lease->grants, &lease->active);
    if (lease->active.epoch == lease->applied.epoch) return until_ms;
    uint64_t next_ms = supported_until(&lease->grants, &lease->applied);
    if (until_ms > now_ms && next_ms < MIN_OF(until_ms, now_ms + LEASE_SHORTEST_MS / 2))
        return until_ms;
    lease->active = lease->applied;
    return next_ms;
}

/* A late renewal adds what it was short of, whether the cause was distance, loss or a starved
 * process. A lapse that no length would have bridged says nothing about the next renewal. */
static void adapt_length(struct lease *lease, uint64_t now_ms) {
    if (!lease->until_ms || now_ms > lease->until_ms + LEASE_LONGEST_MS) return;
    int64_t short_ms = (int64_t)(now_ms + LEASE_SPARE_MS) - (int64_t)lease->until_ms;
    int64_t extra_ms = lease->extra_ms + MAX_OF(short_ms, -LEASE_SHRINK_MS);
    lease->extra_ms = (uint32_t)MIN_OF(MAX_OF(extra_ms, 0), LEASE_LONGEST_MS - LEASE_SHORTEST_MS);
}

uint64_t lease_update(struct lease *lease, uint64_t now_ms) {
    uint64_t until_ms = follow_applied(lease, now_ms);
    if (until_ms > lease->until_ms) adapt_length(lease, now_ms);
    if (until_ms) lease->until_ms = until_ms;
    return until_ms;
}
