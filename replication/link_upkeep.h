/* What must be done to each of a worker's links in every layer: timers, sending, and the end. */
#pragma once

#include "replication/dataplane_state.h"

/* Tells the layers above of the links that have closed. Call it after anything that may close one.
 */
void link_upkeep_forget_ended(struct dataplane_worker *worker);

/* Dials, pings, times out, and frees closed links. */
void link_upkeep_tick(struct dataplane_worker *worker);

/* Has each link that may bring writes tell its peer the time and the room left. */
void link_upkeep_tell_clocks(struct dataplane_worker *worker);

/* Hands new output to the host, the oldest first. */
void link_upkeep_send(struct dataplane_worker *worker, uint32_t most_links);

void link_upkeep_count_memory(struct link *link, bool shrinks_empty);
void link_upkeep_free_all(struct dataplane_worker *worker);
