/* Leases: what keeps a node that is cut off from serving.
 *
 * A holder asks the voters, giving the epoch that its workers have applied. A grant carries the
 * voter's epoch, and counts once the holder has applied that. Grants from a majority are a lease. A
 * voter remembers each grant for a little longer than it can count, and so knows the lowest epoch
 * that a grant of its own may still support: its minimum leased epoch. An epoch settles when that
 * minimum has reached it on so many of the previous epoch's voters that every majority includes
 * one.
 *
 * A failover waits for the dead node's lease, so a holder asks for the shortest that it manages to
 * renew in time. Safety does not depend on that choice: a grant counts for the length that its
 * voter names, and no voter names more than LEASE_LONGEST_MS.
 *
 * Zeroed structs are empty and valid. */
#pragma once

#include "ring/placement/voter_set.h"

/* Lengths run from the asking, on the holder's clock. */
enum {
    LEASE_ASK_MS = 50,
    LEASE_SHORTEST_MS = 200,
    LEASE_LONGEST_MS = 800,  /* part of the wire: a restarted voter of any release assumes it */
    LEASE_SPARE_MS = 75,     /* what should be left of a lease when it is renewed */
    LEASE_SHRINK_MS = 5,     /* at each renewal that has more to spare */
    LEASE_CATCH_UP_MS = 350, /* an epoch waits this long for a live holder, whatever its lease */
    LEASE_HISTORY = 16,
};

/* From granting, on the voter's clock, which may run 10% faster. */
#define LEASE_MEMORY_MS(length_ms) (((11 * (length_ms)) + 9) / 10)

_Static_assert(LEASE_SHORTEST_MS > (2 * LEASE_ASK_MS) + LEASE_SPARE_MS,
               "one lost round of requests does not lengthen a lease");

#define LEASE_RELEASED UINT32_MAX /* the epoch of a holder that will never take a role again */

/* The latest grant for each party and epoch. */
struct grants {
    struct grant {
        uint64_t party; /* to a voter, the holder's boot id; to a holder, the voter's node id */
        uint64_t until_ms;
        uint32_t epoch;
    } *items;
    uint32_t count, capacity;
};

void grants_free(struct grants *grants);

/* The voter's side. Notes the holder's epoch in its earlier grants. */
void grants_raise(struct grants *given, uint64_t boot_id, uint32_t holder_epoch);

/* Remembers the holder's grants for earlier epochs until then at least, unless they have ended. */
void grants_prolong(struct grants *given, uint64_t boot_id, uint32_t epoch, uint64_t until_ms,
                    uint64_t now_ms);

/* Remembers a grant that supports `epoch` or later. If there is no room, it must not be sent. */
bool grants_give(struct grants *given, uint64_t boot_id, uint32_t epoch, uint32_t length_ms,
                 uint64_t now_ms);

/* From when the minimum leased epoch is at least this one. It may be in the past. */
uint64_t grants_reach_epoch_ms(const struct grants *given, uint32_t epoch);

/* The holder's side. */
struct lease {
    struct grants grants;
    struct lease_basis {
        uint32_t epoch;
        struct voter_set voters;
    } active,                   /* what the lease rests on; its epoch is the one to ask with */
        applied,                /* by the workers */
        history[LEASE_HISTORY]; /* recently published, by epoch */
    uint64_t until_ms;          /* the end of the last lease */
    uint32_t extra_ms;          /* asked for beyond the shortest length */
};

void lease_free(struct lease *lease);
void lease_note_published(struct lease *lease, uint32_t epoch, const struct voter_set *voters);
void lease_note_applied(struct lease *lease, uint32_t epoch);
void lease_note_grant(struct lease *lease, uint64_t voter, uint32_t epoch, uint64_t asked_ms,
                      uint32_t length_ms, uint64_t now_ms);

static inline uint32_t lease_wanted_ms(const struct lease *lease) {
    return LEASE_SHORTEST_MS + lease->extra_ms;
}

/* Moves `active` up to the applied epoch, unless new voters' grants are still on their way, and
 * returns when the lease ends. Workers must be told that before the next request goes out. */
uint64_t lease_update(struct lease *lease, uint64_t now_ms);
