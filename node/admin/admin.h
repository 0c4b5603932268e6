/* What a running node shows and does for its operator: answers on admin links, and --http-port.
 *
 * Each function says which thread may call it. */
#pragma once

#include "base/log.h"
#include "node/cluster/cluster.h"

struct admin;
struct server;

/* Before any other thread starts. Every node has one, clustered or not. It only keeps `server`. */
struct admin *admin_create(struct server *server);

/* After admin_stop_http, once no other thread runs. */
void admin_destroy(struct admin *admin);

/* Any thread. Keeps a log line, never a debugging one, among the dashboard's recent events. */
void admin_note_event(struct admin *admin, enum log_level level, const char *line);

/* Serves HTTP from a thread of its own, on listening sockets that it now owns. Call it once for
 * each socket. False if the thread cannot be started. */
bool admin_serve_http(struct admin *admin, int listener);

/* Returns once no HTTP request is running. Call it before the workers and the cluster stop. */
void admin_stop_http(struct admin *admin);

/* For cluster_config.asked: the control thread passes every request on to this. */
void admin_asked(struct admin *admin, struct cluster_call *call, struct agent *agent,
                 const void *request, size_t size);
