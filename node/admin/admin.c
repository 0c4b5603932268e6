#include "node/admin/admin.h"

#include "node/admin/events.h"
#include "node/admin/http.h"
#include "node/admin/metrics.h"
#include "node/admin/report.h"
#include "node/admin/request.h"
#include "node/survey.h"

#include <semaphore.h>
#include <stdlib.h>

/* The status page is made at most this often, so that HTTP requests, which need no key, cannot
 * flood the peers with surveys. */
enum { STATUS_PAGE_MS = 250 };

struct admin {
    struct server *server;
    struct events *events;
    struct http **https;
    size_t http_count;

    pthread_mutex_t page_lock; /* held while the rest is used, and across a survey */
    struct buffer status_page;
    uint64_t page_expires_ms;
    struct view *surveyed;
    sem_t survey_done;
};

struct admin *admin_create(struct server *server) {
    struct admin *admin = must_calloc(1, sizeof *admin);
    admin->server = server;
    admin->events = events_create();
    CHECK(pthread_mutex_init(&admin->page_lock, NULL) == 0);
    CHECK(sem_init(&admin->survey_done, 0, 0) == 0);
    return admin;
}

void admin_destroy(struct admin *admin) {
    if (!admin) return;
    events_destroy(admin->events);
    pthread_mutex_destroy(&admin->page_lock);
    sem_destroy(&admin->survey_done);
    buffer_free(&admin->status_page);
    free(admin);
}

void admin_note_event(struct admin *admin, enum log_level level, const char *line) {
    events_add(admin->events, level, line);
}

/* HTTP */

static bool put_health(void *context, struct buffer *body) {
    (void)context;
    buffer_printf(body, "ok\n");
    return true;
}

static bool put_readiness(void *context, struct buffer *body) {
    const struct admin *admin = context;
    struct view *view = survey_glance(admin->server);
    bool ready = view->status->ready;
    if (ready)
        buffer_printf(body, "ready\n");
    else
        buffer_printf(body, "not ready: %s\n", cluster_state_name(view->status->state));
    view_destroy(view);
    return ready;
}

static bool put_metrics(void *context, struct buffer *body) {
    const struct admin *admin = context;
    metrics_put(body, admin->server);
    return true;
}

static void keep_survey(void *context, struct view *view) {
    struct admin *admin = context;
    admin->surveyed = view;
    sem_post(&admin->survey_done);
}

static void make_status_page(struct admin *admin) {
    survey_start(admin->server, REPORT_SURVEY_MS, keep_survey, admin);
    while (sem_wait(&admin->survey_done) != 0) {
    }
    json_t *page = report_status(admin->surveyed);
    json_object_set_new(page, "clock_ms", json_integer((json_int_t)admin->surveyed->surveyed_ms));
    json_object_set_new(page, "ring", report_ring(admin->surveyed));
    json_object_set_new(page, "events", events_to_json(admin->events));
    view_destroy(admin->surveyed);
    buffer_clear(&admin->status_page);
    document_put(&admin->status_page, page);
    admin->page_expires_ms = clock_now_ms() + STATUS_PAGE_MS;
}

static bool put_status(void *context, struct buffer *body) {
    struct admin *admin = context;
    pthread_mutex_lock(&admin->page_lock);
    if (clock_now_ms() >= admin->page_expires_ms) make_status_page(admin);
    buffer_append(body, buffer_data(&admin->status_page), buffer_size(&admin->status_page));
    pthread_mutex_unlock(&admin->page_lock);
    return true;
}

bool admin_serve_http(struct admin *admin, int listener) {
    static const struct http_page pages[] = {
        {"/healthz", "text/plain; charset=utf-8", put_health},
        {"/readyz", "text/plain; charset=utf-8", put_readiness},
        {"/metrics", "text/plain; version=0.0.4; charset=utf-8", put_metrics},
        {"/status.json", "application/json", put_status},
        {0},
    };
    struct http *http = http_start(listener, pages, admin);
    if (!http) return false;
    admin->https = must_realloc(admin->https, admin->http_count + 1, sizeof(struct http *));
    admin->https[admin->http_count++] = http;
    return true;
}

void admin_stop_http(struct admin *admin) {
    while (admin->http_count) http_stop(admin->https[--admin->http_count]);
    free(admin->https);
    admin->https = NULL;
}

/* Admin links */

static void answer(struct cluster_call *call, json_t *document) {
    struct buffer bytes = {0};
    document_put(&bytes, document);
    cluster_answer(call, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void answer_status(void *call, struct view *view) {
    answer(call, report_status(view));
    view_destroy(view);
}

/* An order is answered with the status from just before it. */
static json_t *obey(struct admin *admin, struct agent *agent, const struct admin_request *request) {
    uint64_t now_ms = clock_now_ms();
    struct view *view =
        view_create(agent_read_status(agent, now_ms), cluster_read_ring(admin->server->cluster));
    const char *refusal =
        request->kind == ADMIN_ORDER ? agent_give_order(agent, &request->order, now_ms) : NULL;
    json_t *document = NULL;
    if (refusal)
        document = report_refusal(refusal);
    else if (request->kind == ADMIN_LOCATE)
        document = report_location(view, request->key, request->key_size);
    else
        document = report_status(view);
    view_destroy(view);
    return document;
}

void admin_asked(struct admin *admin, struct cluster_call *call, struct agent *agent,
                 const void *request, size_t size) {
    struct admin_request decoded;
    if (survey_answer(admin->server, call, request, size)) return;
    if (!admin_request_decode(request, size, &decoded))
        answer(call, report_refusal("the node does not understand this request"));
    else if (decoded.kind == ADMIN_STATUS)
        survey_start(admin->server, REPORT_SURVEY_MS, answer_status, call);
    else
        answer(call, obey(admin, agent, &decoded));
}
