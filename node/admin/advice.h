/* The one line that tells an operator what is most wrong, and what to do. */
#pragma once

#include "node/stats/cluster_snapshot.h"

/* Appends the line, with no terminator, or nothing if all is well. */
void advice_put(struct buffer *line, const struct cluster_snapshot *snapshot);
