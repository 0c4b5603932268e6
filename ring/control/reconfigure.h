/* The leader's changes to Raft's configuration: who follows the log, who votes, and who leads.
 *
 * Each call needs consensus_is_idle, makes at most one change (Raft's single-server rule), and
 * returns whether it made one. */
#pragma once

#include "ring/control/view.h"

/* Has every candidate follow the log, which it must before it can be admitted, and drops the gone.
 */
bool reconfigure_followers(const struct view *view, const struct server_set *servers);

/* One step towards the wanted voters. The dead go first, and the living only once replaced. */
bool reconfigure_voters(const struct view *view, struct server_set *servers);

/* Hands the leadership to a wanted voter that has the whole log. */
bool reconfigure_leader(const struct view *view, const struct voter_set *voters);
