/* This node's numbers in Prometheus's text format. Any thread may call. */
#pragma once

#include "node/server.h"

void metrics_put(struct buffer *out, struct server *server);
