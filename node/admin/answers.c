#include "node/admin/answers.h"

#include "node/admin/report.h"
#include "node/peer/admin_request.h"
#include "node/stats/cluster_stats.h"
#include "node/transfer/transfer_service.h"

#include <stdlib.h>

static void answer(struct cluster_call *call, json_t *document) {
    struct buffer bytes = {0};
    document_put(&bytes, document);
    cluster_answer(call, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void answer_node_stats(struct stats_source *source, struct cluster_call *call) {
    struct stats stats;
    stats_read_since_reset(source, &stats);
    struct buffer bytes = {0};
    stats_put(&bytes, &stats);
    cluster_answer(call, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void answer_status(void *call, struct cluster_snapshot *snapshot) {
    answer(call, report_status(snapshot));
    snapshot_destroy(snapshot);
}

struct pending_forecast {
    struct cluster_call *call;
    struct admin_command command;
};

static void answer_forecast(void *context, struct cluster_snapshot *snapshot) {
    struct pending_forecast *pending = context;
    struct forecast forecast = forecast_command(snapshot, &pending->command);
    answer(pending->call, report_forecast(&forecast));
    snapshot_destroy(snapshot);
    free(pending);
}

/* The nodes are asked how full they are only if some would get more copies. */
static void begin_forecast(struct stats_source *source, struct cluster_call *call,
                           const struct admin_command *command) {
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(source);
    struct forecast forecast = forecast_command(snapshot, command);
    snapshot_destroy(snapshot);
    if (!forecast.unknown_nodes) {
        answer(call, report_forecast(&forecast));
        return;
    }
    struct pending_forecast *pending = must_calloc(1, sizeof *pending);
    *pending = (struct pending_forecast){call, *command};
    cluster_stats_gather(source, FORECAST_STATS_MS, answer_forecast, pending);
}

/* A command is answered with the status from just before it. */
static json_t *obey(struct stats_source *source, struct agent *agent,
                    const struct admin_request *request) {
    uint64_t now_ms = clock_now_ms();
    struct cluster_snapshot *snapshot =
        snapshot_create(agent_read_status(agent, now_ms), cluster_read_ring(source->cluster));
    const char *refusal = request->kind == ADMIN_COMMAND
                              ? agent_give_command(agent, &request->command, now_ms)
                              : NULL;
    json_t *document = NULL;
    if (refusal)
        document = report_refusal(refusal);
    else if (request->kind == ADMIN_LOCATE)
        document = report_location(snapshot, request->key, request->key_size);
    else
        document = report_status(snapshot);
    snapshot_destroy(snapshot);
    return document;
}

void answers_give(struct stats_source *source, struct transfer_service *transfers,
                  struct cluster_call *call, struct agent *agent, const void *request,
                  size_t size) {
    struct admin_request decoded;
    if (!admin_request_decode(request, size, &decoded))
        answer(call, report_refusal("the node runs release " WARMRING_VERSION
                                    ", which does not understand this request"));
    else if (decoded.kind == ADMIN_NODE_STATS)
        answer_node_stats(source, call);
    else if (decoded.kind == ADMIN_TRANSFER)
        transfer_service_take(transfers, call, decoded.body, decoded.body_size);
    else if (decoded.kind == ADMIN_FORECAST)
        begin_forecast(source, call, &decoded.command);
    else if (decoded.kind == ADMIN_STATUS)
        cluster_stats_gather(source, REPORT_STATS_MS, answer_status, call);
    else
        answer(call, obey(source, agent, &decoded));
}
