#include "tests/sim/timeline.h"

#include "tests/sim/rings.h"

/* However long an item or its request was held up, it lives at most this much too long. */
#define LATE_NS MS(100)

/* Each trip rounds a deadline down to the next store's tick of 64 ms, and loses what the sender
 * does not know of the receiver's clock. */
#define EARLY_NS MS(400)
#define LONGEST_QUEUE_BYTES (4 << 20)

/* While readings of a clock are held up, what is known of it falls behind by a tenth of that time,
 * and by as much again if it is the faster one. If it is a link's first, then by all that time. */
static uint64_t clock_doubt_ns(const struct world *world, uint64_t since_ns) {
    uint64_t queued_ns =
        2 * world->config.latency_ns * LONGEST_QUEUE_BYTES / world->config.window_bytes;
    return (queued_ns / 5) + (world_delay_since(world, since_ns) * 6 / 5);
}

/* How much of an item's life can pass between two true times. */
static int64_t most_spent_ms(const struct world *world, uint64_t from_ns, uint64_t to_ns) {
    uint64_t duration_ns = to_ns - from_ns + EARLY_NS + clock_doubt_ns(world, from_ns);
    return (int64_t)(duration_ns * (1000 + CLOCK_DRIFT_PERMILLE) / SECONDS(1));
}

static int64_t least_spent_ms(uint64_t from_ns, uint64_t to_ns) {
    int64_t duration_ns = (int64_t)to_ns - (int64_t)(from_ns + LATE_NS);
    return duration_ns * (1000 - CLOCK_DRIFT_PERMILLE) / (int64_t)SECONDS(1);
}

uint32_t timeline_last_acknowledged(const struct timeline *timeline, uint32_t last,
                                    uint64_t at_ns) {
    while (last && timeline_at(timeline, last)->acknowledged_ns > at_ns) last--;
    return last;
}

static bool comes_before_in_batch(const struct call *a, const struct call *b) {
    return a && b && a->pipeline == b->pipeline && a < b;
}

static bool succeeded(const struct call *flush) {
    return flush->answered_ns != NEVER && flush->result.status == STATUS_OK;
}

/* Whether the flush may have emptied the key after `from_ns` and before `to_ns`. */
static bool may_have_flushed(const struct world *world, const struct call *flush, uint64_t from_ns,
                             uint64_t to_ns) {
    int64_t delay_ms = (int64_t)flush->request.ttl_s * 1000;
    uint64_t sent_ns = flush->pipeline->sent_ns;
    if (to_ns < sent_ns || most_spent_ms(world, sent_ns, to_ns) < delay_ms) return false;
    if (!succeeded(flush) || from_ns < flush->answered_ns) return true;
    return delay_ms > 0 && least_spent_ms(flush->answered_ns, from_ns) < delay_ms;
}

/* A delayed flush gives way to any other that runs before it is due. */
static bool may_be_replaced(const struct buffer *flushes, const struct call *flush) {
    for (size_t i = 0; i < LIST_COUNT(struct call *, flushes); i++) {
        const struct call *other = LIST_ITEMS(struct call *, flushes)[i];
        if (other != flush && (!succeeded(other) || other->answered_ns > flush->pipeline->sent_ns))
            return true;
    }
    return false;
}

static bool surely_flushed(const struct world *world, const struct buffer *flushes,
                           const struct decision *decision, const struct sighting *sighting) {
    for (size_t i = 0; i < LIST_COUNT(struct call *, flushes); i++) {
        const struct call *flush = LIST_ITEMS(struct call *, flushes)[i];
        if (!succeeded(flush)) continue;
        int64_t delay_ms = (int64_t)flush->request.ttl_s * 1000;
        uint64_t sent_ns = flush->pipeline->sent_ns;
        bool older = decision->born_ns < sent_ns || (comes_before_in_batch(decision->call, flush) &&
                                                     decision->acknowledged_ns != NEVER);
        if (delay_ms <= 0) {
            if (older && (flush->answered_ns < sighting->from_ns ||
                          comes_before_in_batch(flush, sighting->call)))
                return true;
        } else if ((older || most_spent_ms(world, sent_ns, decision->born_ns) < delay_ms) &&
                   least_spent_ms(flush->answered_ns, sighting->from_ns) > 0 &&
                   least_spent_ms(flush->started_ns, sighting->from_ns) > delay_ms &&
                   !may_be_replaced(flushes, flush) &&
                   !rings_emptied_after(world->rings, sent_ns)) {
            return true;
        }
    }
    return false;
}

static bool may_be_gone(const struct timeline *timeline, const struct world *world,
                        const struct buffer *flushes, const struct decision *decision,
                        const struct sighting *sighting) {
    const struct item_state *item = &decision->after;
    if (item->presence == ITEM_ABSENT || (item->presence == ITEM_HELD && sighting->by_read))
        return true;
    if (item->ttl_ms != TTL_FOREVER &&
        most_spent_ms(world, decision->aged_from_ns[0], sighting->to_ns) >= item->ttl_ms)
        return true;
    for (size_t i = 0; i < LIST_COUNT(struct call *, flushes); i++) {
        /* A delayed flush that was then put off may have come due on one copy alone. */
        const struct call *flush = LIST_ITEMS(struct call *, flushes)[i];
        uint64_t from_ns = flush->request.ttl_s > 0 ? decision->stored_ns : decision->decided_ns;
        if (may_have_flushed(world, flush, from_ns, sighting->to_ns)) return true;
    }
    return timeline->evicted_ns > decision->stored_ns ||
           rings_emptied_since(world->rings, timeline->key.vnode, decision->cluster_id,
                               decision->epoch);
}

static bool is_same_item(const struct item_state *seen, const struct item_state *known) {
    return seen->presence == known->presence && seen->token == known->token &&
           seen->flags == known->flags && seen->size == known->size &&
           (!seen->digest || seen->digest == known->digest);
}

static bool lifetime_fits(const struct world *world, const struct decision *decision,
                          const struct sighting *sighting) {
    int64_t given_ms = decision->after.ttl_ms;
    int64_t left_ms = sighting->state.ttl_ms;
    if (given_ms == TTL_FOREVER || left_ms == TTL_FOREVER) return given_ms == left_ms;
    int64_t rounding_ms = sighting->by_read ? 999 : 0;
    return left_ms >= given_ms - most_spent_ms(world, decision->aged_from_ns[0], sighting->to_ns) &&
           left_ms - rounding_ms <=
               given_ms - least_spent_ms(decision->aged_from_ns[1], sighting->from_ns);
}

static const char *name_stranger(const struct timeline *timeline, const struct sighting *sighting) {
    for (uint32_t i = timeline_last(timeline); i; i--)
        if (is_same_item(&sighting->state, &timeline_at(timeline, i)->after))
            return i < sighting->first ? "stale value" : "value from a later request";
    return "value that nobody wrote";
}

const struct decision *timeline_explain(const struct timeline *timeline, const struct world *world,
                                        const struct buffer *flushes,
                                        const struct sighting *sighting, const char **fault) {
    bool absent = sighting->state.presence == ITEM_ABSENT;
    *fault = absent ? "lost write" : NULL;
    for (uint32_t i = sighting->last + 1; i-- > sighting->first;) {
        const struct decision *decision = timeline_at(timeline, i);
        if (absent) {
            if (may_be_gone(timeline, world, flushes, decision, sighting)) return decision;
        } else if (is_same_item(&sighting->state, &decision->after)) {
            if (!lifetime_fits(world, decision, sighting))
                *fault = "wrong lifetime";
            else if (surely_flushed(world, flushes, decision, sighting))
                *fault = "flushed value";
            else
                return decision;
        }
    }
    if (!*fault) *fault = name_stranger(timeline, sighting);
    return NULL;
}
