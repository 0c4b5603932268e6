/* Leases: what keeps a node that is cut off from serving.
 *
 * A holder asks the voters, giving the epoch that its workers have applied. A grant carries the
 * voter's epoch, and counts once the holder has applied that. Grants from a majority are a lease. A
 * voter remembers each grant for a little longer than it can count, and so knows the lowest epoch
 * that a grant of its own may still support: its minimum leased epoch. An epoch settles when that
 * minimum has reached it on so many of the previous epoch's voters that every majority includes
 * one.
 *
 * Zeroed structs are empty and valid. */
#pragma once

#include "ring/placement/voter_set.h"

enum {
    LEASE_ASK_MS = 100,
    LEASE_MS = 800,        /* from asking, on the holder's clock */
    LEASE_MEMORY_MS = 880, /* from granting, on the voter's clock, which may run 10% faster */
    LEASE_HISTORY = 16,
};

_Static_assert(10 * LEASE_MEMORY_MS >= 11 * LEASE_MS,
               "a voter with a fast clock forgets no grant early");
_Static_assert(LEASE_MS >= 8 * LEASE_ASK_MS, "a few lost packets cost no lease");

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

/* Remembers a grant that supports `epoch` or later. If there is no room, it must not be sent. */
bool grants_give(struct grants *given, uint64_t boot_id, uint32_t epoch, uint64_t now_ms);
uint32_t grants_min_leased_epoch(const struct grants *given, uint32_t voter_epoch, uint64_t now_ms);

/* The holder's side. */
struct lease {
    struct grants grants;
    struct lease_basis {
        uint32_t epoch;
        struct voter_set voters;
    } active,                   /* what the lease rests on; its epoch is the one to ask with */
        applied,                /* by the workers */
        history[LEASE_HISTORY]; /* recently published, by epoch */
};

void lease_free(struct lease *lease);
void lease_note_published(struct lease *lease, uint32_t epoch, const struct voter_set *voters);
void lease_note_applied(struct lease *lease, uint32_t epoch);
void lease_note_grant(struct lease *lease, uint64_t voter, uint32_t epoch, uint64_t asked_ms,
                      uint64_t now_ms);

/* Moves `active` up to the applied epoch, unless new voters' grants are still on their way, and
 * returns when the lease ends. Workers must be told that before the next request goes out. */
uint64_t lease_update(struct lease *lease, uint64_t now_ms);
