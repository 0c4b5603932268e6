/* `config get cluster`: ElastiCache's discovery of nodes. */
#pragma once

#include "node/cluster/cluster.h"

/* Appends a line with the version and one with the nodes, for the client on socket `fd`. `cluster`
 * is NULL on a standalone node or a gateway. */
void discovery_put(struct cluster *cluster, const struct options *options, int fd,
                   struct buffer *out);
