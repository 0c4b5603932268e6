/* A ledger that tests take through epochs as a leader would. Member i has node id i + 1. */
#pragma once

#include "ring/ledger.h"

enum { HISTORY_VNODES = 32 };

/* Settled, with every copy in place. Each letter of `zones` is a member; '-' is no zone. */
struct ledger history_found(const char *zones, uint32_t copies);

/* The next epoch, to edit. */
struct layout *history_draft(const struct ledger *ledger);
void history_add_member(struct layout *draft, char zone);

/* Vouches for every filling copy. */
void history_fill(struct layout *draft);

/* Plans, places and applies the draft, and frees it. The epoch is left open. */
void history_open(struct ledger *ledger, struct layout *draft);
void history_settle(struct ledger *ledger);

/* Runs epochs until every copy is in place. */
void history_heal(struct ledger *ledger);
