/* The leader's decisions about members: who comes up, goes down, is benched or is forgotten.
 *
 * Gossip's word against a member is not enough while the leader hears from it. A member is benched
 * for a gray failure: it is alive for gossip, and yet does not do its work. */
#pragma once

#include "base/array.h"
#include "ring/control/draft.h"
#include "ring/control/view.h"

/* A stream of copies that does not move, by the member indexes of its two ends. */
struct stalled_stream {
    uint16_t reporter, accused;
};

/* Set `view`, and zero the rest. */
struct member_health {
    const struct view *view;
    struct member_watch *watches; /* by member */
    uint16_t watch_count;
    ARRAY_OF(struct stalled_stream) stalls;
    uint64_t first_stall_ms, last_stall_ms, deaf_until_ms;
};

void member_health_free(struct member_health *health);

/* Every node calls it after each new map, so that a new leader knows how long members were down. */
void member_health_follow_map(struct member_health *health);
void member_health_begin_leading(struct member_health *health);

/* A member's complaints: its stream to that boot has stalled; it cannot get a lease. */
void member_health_note_stall(struct member_health *health, uint16_t reporter, uint32_t epoch,
                              uint64_t boot_id);
void member_health_note_no_lease(struct member_health *health, const struct peer *from);

/* Edits the draft wherever a member has come, gone, failed or mended. */
void member_health_review(struct member_health *health, struct draft *draft, bool leader_has_lease);
