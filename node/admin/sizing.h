/* The sizing forecast: the hit ratio to expect if every node had more or less memory. */
#pragma once

#include "node/admin/json.h"
#include "node/stats/cluster_snapshot.h"

/* An array of {memory_factor, hit_ratio}, by rising factor; null until there have been enough gets.
 */
json_t *sizing_report(const struct cluster_snapshot *snapshot);
