/* Who should vote. A pure function. */
#pragma once

#include "ring/placement/cluster_map.h"

/* One, three or five members, spread over zones, changing as few as can be. Among equals
 * `favourite` stays. `cannot_save` is by member index.
 *
 * Members of weight 0 often run on application hosts, which come and go together. They vote only to
 * make up three, or for a zone that has no other voter, and are never the majority.
 *
 * A voter that has failed or is leaving loses its vote, unless three need it: two nodes with one
 * vote between them would stop with that one, though the third had come back. */
struct voter_set voter_choice(const struct cluster_map *map, const bool *cannot_save,
                              uint64_t favourite);
