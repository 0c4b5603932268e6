/* The replicated state machine: the current layout and, until it settles, the one before.
 *
 *     settled --[open epoch e+1]--> unsettled --[settle e+1]--> settled
 *
 * A command that is ill formed or out of turn changes nothing, on every node alike. A zeroed ledger
 * is blank: it takes a snapshot and nothing else. */
#pragma once

#include "ring/layout.h"
#include "ring/timelines.h"

struct ledger {
    struct layout *current;
    struct layout *previous; /* NULL once `current` has settled */
    struct timelines timelines;
};

void ledger_free(struct ledger *ledger);

/* The latest layout that has settled. */
static inline const struct layout *ledger_settled(const struct ledger *ledger) {
    return ledger->previous ? ledger->previous : ledger->current;
}

/* The commands. `next` is the current layout, edited, with its epoch one higher. */
void ledger_put_open(struct buffer *command, const struct ledger *ledger,
                     const struct layout *next);
void ledger_put_settle(struct buffer *command, const struct ledger *ledger);
void ledger_put_timeline(struct buffer *command, uint32_t id);

/* Returns whether it had an effect. */
bool ledger_apply(struct ledger *ledger, const void *command, size_t size);

/* Snapshots. Bytes that are ill formed give a blank ledger. */
void ledger_put(struct buffer *buffer, const struct ledger *ledger);
struct ledger ledger_decode(const void *data, size_t size);
bool ledger_is_snapshot(const void *data, size_t size);
