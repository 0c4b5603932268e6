/* How the history learns of decisions. The simulator's copy of replication/ is compiled to call
 * these in place of store_read and store_write; they pass each call on and report what happened. */
#pragma once

#include "tests/sim/world.h"

/* The world that they report to, or NULL. */
void tap_attach(struct world *world);

void tap_read(struct store *store, const struct request *request, uint64_t now_ms,
              struct result *result);
void tap_write(struct store *store, const struct request *request, uint64_t now_ms,
               struct result *result, struct record *record);
