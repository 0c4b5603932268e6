/* This node's numbers in Prometheus's text format. Any thread may call. */
#pragma once

#include "node/stats/source.h"

void metrics_put(struct buffer *out, struct stats_source *source, uint32_t pollers);
