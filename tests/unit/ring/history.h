/* A state machine that tests take through epochs as a leader would. Member i has node id i + 1. */
#pragma once

#include "ring/state/fsm.h"

enum { HISTORY_VNODES = 32 };

/* Settled, with every copy in place. Each letter of `zones` is a member; '-' is no zone. */
struct fsm history_found(const char *zones, uint32_t copies);

/* The next epoch, to edit. */
struct cluster_map *history_draft(const struct fsm *fsm);
void history_add_member(struct cluster_map *draft, char zone);

/* Vouches for every filling copy. */
void history_fill(struct cluster_map *draft);

/* Plans, places and applies the draft, and frees it. The epoch is left open. */
void history_open(struct fsm *fsm, struct cluster_map *draft);
void history_settle(struct fsm *fsm);

/* Runs epochs until every copy is in place. */
void history_heal(struct fsm *fsm);
