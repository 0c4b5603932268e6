/* Takes views of the running node. Any thread may call, and no quorum is needed. */
#pragma once

#include "node/admin/view.h"
#include "node/server.h"

/* A view with no figures, at once. */
struct view *survey_glance(struct server *server);

/* The view is the callee's. */
typedef void survey_done_fn(void *context, struct view *view);

/* Asks every node for its figures. `done` is called once, within half a second: on the control
 * thread, or at once on this one if there is no cluster to ask. */
void survey_start(struct server *server, survey_done_fn *done, void *context);
