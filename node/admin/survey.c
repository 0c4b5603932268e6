#include "node/admin/survey.h"

#include <stdio.h>
#include <stdlib.h>

enum { SURVEY_TIMEOUT_MS = 400 };

struct survey {
    struct server *server;
    uint64_t started_ms;
    struct stats own;
    survey_done_fn *done;
    void *context;
};

static struct cluster_status *describe_standalone(const struct options *options) {
    struct cluster_status *status = must_calloc(1, sizeof *status + sizeof *status->nodes);
    status->state = CLUSTER_STANDALONE;
    status->ready = true;
    status->nodes_up = status->node_count = 1;
    status->settings =
        (struct cluster_settings){RING_VNODES, 1, options->max_value_bytes, options->hash_tag};
    struct node_status *node = status->nodes;
    *node = (struct node_status){.state = NODE_UP, .member = RING_NOBODY, .is_self = true};
    node->primaries = node->in_sync = node->planned = RING_VNODES;
    node->profile.client_port = (uint16_t)options->port;
    (void)snprintf(node->profile.name, sizeof node->profile.name, "%s",
                   options->name ? options->name : "standalone");
    return status;
}

struct view *survey_glance(struct server *server) {
    if (!server->cluster) return view_create(describe_standalone(server->options), NULL);
    return view_create(cluster_read_status(server->cluster), cluster_read_ring(server->cluster));
}

static void finish(void *context, const struct cluster_reply *replies, size_t count) {
    struct survey *survey = context;
    struct view *view = survey_glance(survey->server);
    view->surveyed_ms = survey->started_ms;
    view->figures = must_calloc(count + 1, sizeof *view->figures);
    view->figures[view->figure_count++].stats = survey->own;
    for (size_t i = 0; i < count; i++) {
        struct figures *figures = &view->figures[view->figure_count];
        figures->node_id = replies[i].node_id;
        view->figure_count += stats_read_reply(&replies[i], &figures->stats);
    }
    survey->done(survey->context, view);
    free(survey);
}

void survey_start(struct server *server, survey_done_fn *done, void *context) {
    struct survey *survey = must_calloc(1, sizeof *survey);
    *survey = (struct survey){server, clock_now_ms(), .done = done, .context = context};
    stats_read_since_reset(server, &survey->own);
    if (server->cluster)
        stats_ask_others(server, SURVEY_TIMEOUT_MS, finish, survey);
    else
        finish(survey, NULL, 0);
}
