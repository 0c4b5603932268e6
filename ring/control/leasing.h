/* Gives the workers each new ring, and the lease under which they may act on it. It is this node's
 * part in the protocol of ring/lease/lease.h, as a holder and as a voter. */
#pragma once

#include "ring/control/messenger.h"
#include "ring/lease/lease.h"

struct leasing {
    const struct view *view;
    struct messenger *messenger;
    const struct agent_host *host;
    bool ring_is_stale;

    /* As a holder. */
    struct lease own;
    uint64_t until_ms, in_touch_until_ms;
    uint64_t fine_ms; /* when it last was in touch, or had a reason not to be */
    bool has_new_voters;

    /* As a voter. */
    struct grants given;
    uint64_t quiet_until_ms; /* grants that it knows nothing of may count till then */
    uint32_t told_epoch;     /* the leader knows that no grant supports an earlier one */
    uint32_t awaited_epoch;  /* live holders have until `awaited_until_ms` to apply it */
    uint64_t awaited_until_ms;
};

/* `may_have_granted`: in an earlier boot, or in the generation that this one replaces. */
struct leasing leasing_begin(struct messenger *messenger, const struct agent_host *host,
                             bool may_have_granted);
void leasing_free(struct leasing *leasing);

/* Ends the workers' lease at once. */
void leasing_revoke(struct leasing *leasing);

/* The map, whether it has settled, or a member's address has changed. */
void leasing_note_new_ring(struct leasing *leasing);
void leasing_note_new_leader(struct leasing *leasing);

/* Every worker has applied this epoch. */
void leasing_note_applied(struct leasing *leasing, uint32_t epoch);

/* These need a map. The first returns when to tick again at the latest, and the second whether an
 * epoch may now be able to settle. */
uint64_t leasing_tick(struct leasing *leasing, bool is_beat);
bool leasing_receive(struct leasing *leasing, struct control_message *message);

/* Tells the voters that no epoch need wait for this node. It must never tick again. */
void leasing_release(struct leasing *leasing);

/* Whether the lease has been renewed lately. It may have lapsed for a moment, which only makes
 * requests wait. */
static inline bool leasing_is_in_touch(const struct leasing *leasing, uint64_t now_ms) {
    return leasing->in_touch_until_ms > now_ms;
}

/* Whether the workers have applied the current epoch, and the lease rests on it. */
static inline bool leasing_is_current(const struct leasing *leasing) {
    return leasing->own.active.epoch == view_map(leasing->view)->epoch;
}
