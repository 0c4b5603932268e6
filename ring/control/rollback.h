/* What a cluster does about directories that were put back to an older copy, as from a snapshot.
 *
 * Such a voter has forgotten entries and votes, and looks like any other that has restarted. So
 * until a boot has caught up with the log, it helps to elect only a candidate that has all that any
 * node in reach knows to be committed. That prevents a second history, unless every node that knew
 * better is out of reach. Timelines (ring/state/timelines.h) then tell the histories apart. */
#pragma once

#include "ring/control/join_list.h"

/* Who is in this node's generation of the cluster, but on another history. */
enum divergence { DIVERGED_FROM_NOBODY, DIVERGED_FROM_PEER, DIVERGED_FROM_LEADER };

/* Whether this node may help to elect a candidate whose log ends there. */
bool rollback_may_elect(const struct view *view, const struct join_list *join_list,
                        struct log_position candidate);

/* Whether the leader's majority needs a voter that has restarted and is not yet admitted again. */
bool rollback_needs_timeline(const struct view *view, const struct voter_set *voters);

/* Whether the voter runs, and lacks an entry that this node knows to be committed. */
bool rollback_has_lost_commits(const struct view *view, uint64_t voter_id);

/* An epoch that is not known may be given as 0. */
bool rollback_diverges_from(const struct view *view, const struct timelines *timelines,
                            uint32_t epoch);
enum divergence rollback_find_divergence(const struct view *view);
