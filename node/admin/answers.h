/* What a node answers on admin links: to the command-line tool, and to other nodes' queries. */
#pragma once

#include "node/cluster/cluster.h"

struct stats_source;
struct transfer_service;

/* On the control thread, with the arguments and the duties of cluster_config.asked. */
void answers_give(struct stats_source *source, struct transfer_service *transfers,
                  struct cluster_call *call, struct agent *agent, const void *request, size_t size);
