#include "node/cluster/queries.h"

struct survey {
    LIST_ENTRY(survey) entry;
    struct surveys *surveys;
    uv_timer_t deadline;
    cluster_replies_fn *done;
    void *context;
    uint32_t id;
    size_t count, awaited_count;
    struct cluster_reply *replies;
    struct address *awaited; /* by reply; zeroed once that node is no longer waited for */
};

static void on_deadline_closed(uv_handle_t *deadline) {
    struct survey *survey = CONTAINER_OF(deadline, struct survey, deadline);
    for (size_t i = 0; i < survey->count; i++) buffer_free(&survey->replies[i].body);
    free(survey->replies);
    free(survey->awaited);
    free(survey);
}

static void end(struct survey *survey) {
    LIST_REMOVE(survey, entry);
    survey->surveys->count--;
    uv_close((uv_handle_t *)&survey->deadline, on_deadline_closed);
    survey->done(survey->context, survey->replies, survey->count);
}

static void on_deadline(uv_timer_t *deadline) {
    end(CONTAINER_OF(deadline, struct survey, deadline));
}

static void ask(struct survey *survey, const struct node_status *node,
                const struct buffer *request) {
    size_t index = survey->count++;
    survey->replies[index].node_id = node->node_id;
    struct frame frame = {FRAME_QUESTION, survey->id, buffer_data(request), buffer_size(request)};
    if (survey->surveys->count > SURVEYS_OPEN || !node->address.port ||
        !streams_send(survey->surveys->streams, &node->address, &frame))
        return;
    survey->awaited[index] = node->address;
    survey->awaited_count++;
}

void surveys_begin(struct surveys *surveys, const struct cluster_status *status,
                   const struct buffer *request, uint32_t timeout_ms, cluster_replies_fn *done,
                   void *context) {
    struct survey *survey = must_calloc(1, sizeof *survey);
    *survey = (struct survey){
        .surveys = surveys,
        .done = done,
        .context = context,
        .id = ++surveys->last_id,
        .replies = must_calloc(status->node_count + 1, sizeof *survey->replies),
        .awaited = must_calloc(status->node_count + 1, sizeof *survey->awaited),
    };
    LIST_INSERT_HEAD(&surveys->open, survey, entry);
    surveys->count++;
    uv_timer_init(surveys->loop, &survey->deadline);
    uv_timer_start(&survey->deadline, on_deadline, timeout_ms, 0);
    for (uint32_t i = 0; i < status->node_count; i++)
        if (!status->nodes[i].is_self && status->nodes[i].state != NODE_DOWN)
            ask(survey, &status->nodes[i], request);
    if (!survey->awaited_count) end(survey);
}

/* Stops waiting for the node at `address`. `answer` is NULL if none will come. */
static void settle(struct survey *survey, const struct address *address,
                   const struct frame *answer) {
    for (size_t i = 0; i < survey->count; i++) {
        if (!address_equal(&survey->awaited[i], address)) continue;
        survey->awaited[i] = (struct address){0};
        survey->awaited_count--;
        survey->replies[i].answered = answer != NULL;
        if (answer) buffer_append(&survey->replies[i].body, answer->body, answer->size);
        answer = NULL;
    }
    if (!survey->awaited_count) end(survey);
}

void surveys_receive(struct surveys *surveys, const struct address *from,
                     const struct frame *frame) {
    struct survey *survey = LIST_FIRST(&surveys->open);
    while (survey && survey->id != frame->id) survey = LIST_NEXT(survey, entry);
    if (survey) settle(survey, from, frame->type == FRAME_ANSWER ? frame : NULL);
}

void surveys_lose(struct surveys *surveys, const struct address *to) {
    for (struct survey *survey = LIST_FIRST(&surveys->open), *next = NULL; survey; survey = next) {
        next = LIST_NEXT(survey, entry);
        settle(survey, to, NULL);
    }
}

void surveys_end_all(struct surveys *surveys) {
    while (!LIST_EMPTY(&surveys->open)) end(LIST_FIRST(&surveys->open));
}
