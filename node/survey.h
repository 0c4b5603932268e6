/* Takes views of the running node. Any thread may call, and no quorum is needed. */
#pragma once

#include "node/server.h"
#include "node/view.h"

/* A view with no figures, at once. */
struct view *survey_glance(struct server *server);

/* The view is the callee's. */
typedef void survey_done_fn(void *context, struct view *view);

/* Asks every node for its figures, as stats_read_since_reset gives them, and leaves out those that
 * take longer than `timeout_ms`. `done` is called once: on the control thread, or at once on this
 * one if there is no cluster to ask. */
void survey_start(struct server *server, uint32_t timeout_ms, survey_done_fn *done, void *context);

/* If the request is another node's survey, which is the five bytes "stats", answers the call and
 * returns true. */
bool survey_answer(struct server *server, struct cluster_call *call, const void *request,
                   size_t size);
