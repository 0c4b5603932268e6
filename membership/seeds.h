/* The --join addresses: who answers at each, and which to try next. */
#pragma once

#include "membership/member_table.h"

struct seed {
    struct address address;
    uint64_t node_id, cluster_uuid; /* of the last answer; 0 if there was none */
    uint32_t misses;                /* hellos since then */
};

/* Zeroed, it has none. */
struct seeds {
    struct seed *at;
    size_t count, cursor;
    uint64_t next_retry_ms;
};

enum { SEEDS_PER_ROUND = 16 };

void seeds_free(struct seeds *seeds);

/* Keeps what is known of the addresses that stay. */
void seeds_set(struct seeds *seeds, const struct address *addresses, size_t count);

/* Once a probe period: which seeds to send a hello now. Returns how many. */
size_t seeds_pick(struct seeds *seeds, const struct member_table *table, uint64_t now_ms,
                  struct address picked[SEEDS_PER_ROUND]);

/* Takes the ack of a hello. */
void seeds_note_answer(struct seeds *seeds, const struct packet_header *ack);

struct swim_seed seed_describe(const struct seed *seed, const struct member_table *table);
