/* `config get cluster`: ElastiCache's discovery of nodes. */
#pragma once

#include "node/cluster/cluster.h"

/* Appends the reply for the client on socket `fd`. `cluster` is NULL on a standalone node. */
void discovery_put(struct cluster *cluster, int fd, struct buffer *out);
