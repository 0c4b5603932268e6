/* A view as JSON: what `warmring status --json` prints and the dashboard draws. */
#pragma once

#include "node/admin/json.h"
#include "node/view.h"

enum { REPORT_SURVEY_MS = 400 }; /* how long a report waits for other nodes' figures */

/* "version", "key" or "udp"; NULL for none. */
const char *report_obstacle_name(enum obstacle obstacle);

json_t *report_status(const struct view *view);

/* For each vnode, its copies on live nodes, the primary first: an index into the status's `nodes`,
 * or the complement of one (-1 - index) while that copy is filling. */
json_t *report_ring(const struct view *view);

/* The key's vnode and copies, or a refusal if there is no ring. */
json_t *report_location(const struct view *view, const char *key, size_t size);

json_t *report_refusal(const char *reason);
