/* A snapshot as JSON: what `warmring status --json` prints and the dashboard draws. */
#pragma once

#include "node/admin/forecast.h"
#include "node/admin/json.h"
#include "node/stats/cluster_snapshot.h"

/* How long a report and a forecast wait for other nodes' stats. */
enum { REPORT_STATS_MS = 400, FORECAST_STATS_MS = 1500 };

/* "version", "key" or "udp"; NULL for none. */
const char *report_obstacle_name(enum obstacle obstacle);

json_t *report_status(const struct cluster_snapshot *snapshot);

/* For each vnode, its copies on live nodes, the primary first: an index into the status's `nodes`,
 * or the complement of one (-1 - index) while that copy is filling. */
json_t *report_ring(const struct cluster_snapshot *snapshot);

/* The key's vnode and copies, or a refusal if there is no ring. */
json_t *report_location(const struct cluster_snapshot *snapshot, const char *key, size_t size);

json_t *report_forecast(const struct forecast *forecast);
json_t *report_refusal(const char *reason);
