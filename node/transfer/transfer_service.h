/* A node's answers to transfer_message.h. All the work is done on one worker, a little for each
 * request, between the turns of its clients. A tool has only a few under way at once. */
#pragma once

#include "node/cluster/cluster.h"

struct transfer_service;

/* Before the worker starts. */
struct transfer_service *transfer_service_create(struct cluster *cluster, struct worker *worker,
                                                 bool may_list);

/* Any thread, until the stop; it never waits. The bytes may hold anything, and are copied. */
void transfer_service_take(struct transfer_service *service, struct cluster_call *call,
                           const void *request, size_t size);

/* After cluster_stop, and before worker_stop. */
void transfer_service_stop(struct transfer_service *service);

/* After every worker_stop, and before cluster_destroy. It answers the calls that are left. */
void transfer_service_destroy(struct transfer_service *service);
