#include "node/cluster/queries.h"

struct query {
    LIST_ENTRY(query) entry;
    struct queries *queries;
    uv_timer_t deadline;
    cluster_replies_fn *done;
    void *context;
    uint32_t id;
    size_t count, awaited_count;
    struct cluster_reply *replies;
    struct address *awaited; /* by reply; zeroed once that node is no longer waited for */
};

static void on_deadline_closed(uv_handle_t *deadline) {
    struct query *query = CONTAINER_OF(deadline, struct query, deadline);
    for (size_t i = 0; i < query->count; i++) buffer_free(&query->replies[i].body);
    free(query->replies);
    free(query->awaited);
    free(query);
}

static void end(struct query *query) {
    LIST_REMOVE(query, entry);
    query->queries->count--;
    uv_close((uv_handle_t *)&query->deadline, on_deadline_closed);
    query->done(query->context, query->replies, query->count);
}

static void on_deadline(uv_timer_t *deadline) {
    end(CONTAINER_OF(deadline, struct query, deadline));
}

static void ask(struct query *query, const struct node_status *node, const struct buffer *request) {
    size_t index = query->count++;
    query->replies[index].node_id = node->node_id;
    struct control_frame frame = {FRAME_QUESTION, query->id, buffer_data(request),
                                  buffer_size(request)};
    if (query->queries->count > QUERIES_OPEN || !node->address.port ||
        !control_conns_send(query->queries->control_conns, &node->address, &frame))
        return;
    query->awaited[index] = node->address;
    query->awaited_count++;
}

void queries_begin(struct queries *queries, const struct cluster_status *status,
                   const struct buffer *request, uint32_t timeout_ms, cluster_replies_fn *done,
                   void *context) {
    struct query *query = must_calloc(1, sizeof *query);
    *query = (struct query){
        .queries = queries,
        .done = done,
        .context = context,
        .id = ++queries->last_id,
        .replies = must_calloc(status->node_count + 1, sizeof *query->replies),
        .awaited = must_calloc(status->node_count + 1, sizeof *query->awaited),
    };
    LIST_INSERT_HEAD(&queries->open, query, entry);
    queries->count++;
    uv_timer_init(queries->loop, &query->deadline);
    uv_timer_start(&query->deadline, on_deadline, timeout_ms, 0);
    for (uint32_t i = 0; i < status->node_count; i++)
        if (!status->nodes[i].is_self && status->nodes[i].state != NODE_DOWN)
            ask(query, &status->nodes[i], request);
    if (!query->awaited_count) end(query);
}

/* Stops waiting for the node at `address`. `answer` is NULL if none will come. */
static void stop_awaiting(struct query *query, const struct address *address,
                          const struct control_frame *answer) {
    for (size_t i = 0; i < query->count; i++) {
        if (!address_equal(&query->awaited[i], address)) continue;
        query->awaited[i] = (struct address){0};
        query->awaited_count--;
        query->replies[i].answered = answer != NULL;
        if (answer) buffer_append(&query->replies[i].body, answer->body, answer->size);
        answer = NULL;
    }
    if (!query->awaited_count) end(query);
}

void queries_receive(struct queries *queries, const struct address *from,
                     const struct control_frame *frame) {
    struct query *query = LIST_FIRST(&queries->open);
    while (query && query->id != frame->id) query = LIST_NEXT(query, entry);
    if (query) stop_awaiting(query, from, frame->type == FRAME_ANSWER ? frame : NULL);
}

void queries_lose(struct queries *queries, const struct address *to) {
    for (struct query *query = LIST_FIRST(&queries->open), *next = NULL; query; query = next) {
        next = LIST_NEXT(query, entry);
        stop_awaiting(query, to, NULL);
    }
}

void queries_end_all(struct queries *queries) {
    while (!LIST_EMPTY(&queries->open)) end(LIST_FIRST(&queries->open));
}
