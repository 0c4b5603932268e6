#include "membership/seeds.h"

#include <stdlib.h>

enum {
    MISSES_TO_GIVE_UP = 6,
    RETRY_MS = 1000,
    RETRY_MS_PER_MEMBER = 20, /* so that a large cluster does not flood a seed that is away */
};

void seeds_free(struct seeds *seeds) {
    free(seeds->at);
}

static struct seed *find_seed(const struct seeds *seeds, const struct address *address) {
    for (size_t i = 0; i < seeds->count; i++)
        if (address_equal(&seeds->at[i].address, address)) return &seeds->at[i];
    return NULL;
}

void seeds_set(struct seeds *seeds, const struct address *addresses, size_t count) {
    struct seeds old = *seeds;
    seeds->at = must_calloc(MIN_OF(count, SWIM_MAX_SEEDS) + 1, sizeof *seeds->at);
    seeds->count = 0;
    for (size_t i = 0; i < count && seeds->count < SWIM_MAX_SEEDS; i++) {
        if (!addresses[i].port || find_seed(seeds, &addresses[i])) continue;
        const struct seed *known = find_seed(&old, &addresses[i]);
        seeds->at[seeds->count++] = known ? *known : (struct seed){.address = addresses[i]};
    }
    seeds_free(&old);
}

/* The live member at a seed. It may advertise another address than the one where it answered. A
 * node that is in no cluster takes only an answer for that: the rumour of a member at the address
 * may come from a cluster that it must not join, and be out of date. */
static const struct swim_member *find_member(const struct seed *seed,
                                             const struct member_table *table) {
    if (address_equal(&seed->address, &table->self->member.address)) return &table->self->member;
    const struct swim_member *newest = NULL;
    for (size_t i = 0; i < table->listed.count; i++) {
        const struct swim_member *member = &table->listed.at[i]->member;
        if (member->state == SWIM_DEAD) continue;
        bool is_rumoured =
            table->self->member.cluster_uuid && address_equal(&member->address, &seed->address);
        if (member->node_id != seed->node_id && !is_rumoured) continue;
        if (!newest || member->state < newest->state ||
            (member->state == newest->state && member->since_ms > newest->since_ms))
            newest = member;
    }
    return newest;
}

struct swim_seed seed_describe(const struct seed *seed, const struct member_table *table) {
    const struct swim_member *member = find_member(seed, table);
    if (member)
        return (struct swim_seed){seed->address, member->node_id, member->cluster_uuid, true};
    bool in_vain = seed->misses >= MISSES_TO_GIVE_UP;
    if (in_vain || !seed->node_id || entries_find(&table->listed, seed->node_id))
        return (struct swim_seed){.address = seed->address, .is_tried = in_vain};
    return (struct swim_seed){seed->address, seed->node_id, seed->cluster_uuid, true};
}

/* A node that is alone or in no cluster tries hard. Any other tries what it does not know, and
 * then tries one seed now and then, which is enough to heal a partition. */
size_t seeds_pick(struct seeds *seeds, const struct member_table *table, uint64_t now_ms,
                  struct address picked[SEEDS_PER_ROUND]) {
    bool eager = table->live_count == 1 || !table->self->member.cluster_uuid;
    bool retry = now_ms >= seeds->next_retry_ms;
    size_t first = seeds->cursor;
    size_t looks = MIN_OF(seeds->count, SEEDS_PER_ROUND);
    size_t count = 0;
    seeds->cursor += looks;
    for (size_t i = 0; i < looks; i++) {
        struct seed *seed = &seeds->at[(first + i) % seeds->count];
        if (find_member(seed, table)) continue;
        bool doubtful = seed->misses < MISSES_TO_GIVE_UP &&
                        (seed->misses || !seed_describe(seed, table).is_tried);
        if (!eager && !doubtful) {
            if (!retry) continue;
            retry = false;
            seeds->cursor = first + i + 1;
            seeds->next_retry_ms =
                now_ms + MAX_OF(RETRY_MS, RETRY_MS_PER_MEMBER * table->live_count);
        }
        seed->misses = MIN_OF(seed->misses + 1, MISSES_TO_GIVE_UP);
        picked[count++] = seed->address;
    }
    return count;
}

void seeds_note_answer(struct seeds *seeds, const struct packet_header *ack) {
    struct seed *seed = find_seed(seeds, &ack->echo.seed);
    if (seed) *seed = (struct seed){seed->address, ack->sender.node_id, ack->cluster_uuid, 0};
}
