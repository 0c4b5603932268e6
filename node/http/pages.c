#include "node/http/pages.h"

#include "node/admin/report.h"
#include "node/http/metrics.h"
#include "node/http/pollers.h"
#include "node/stats/cluster_stats.h"

#include <semaphore.h>
#include <stdlib.h>

/* The status page is made at most this often, so that HTTP requests, which need no key, cannot
 * flood the peers with queries. */
enum { STATUS_PAGE_MS = 250 };

struct pages {
    struct stats_source *source;
    struct events *events;

    pthread_mutex_t lock; /* held while the rest is used, and while the nodes are asked */
    struct buffer status_page;
    uint64_t page_expires_ms;
    struct cluster_snapshot *snapshot;
    sem_t snapshot_ready;

    pthread_mutex_t pollers_lock;
    struct pollers pollers;
};

struct pages *pages_create(struct stats_source *source, struct events *events) {
    struct pages *pages = must_calloc(1, sizeof *pages);
    pages->source = source;
    pages->events = events;
    CHECK(pthread_mutex_init(&pages->lock, NULL) == 0);
    CHECK(pthread_mutex_init(&pages->pollers_lock, NULL) == 0);
    CHECK(sem_init(&pages->snapshot_ready, 0, 0) == 0);
    return pages;
}

void pages_destroy(struct pages *pages) {
    pthread_mutex_destroy(&pages->lock);
    pthread_mutex_destroy(&pages->pollers_lock);
    sem_destroy(&pages->snapshot_ready);
    buffer_free(&pages->status_page);
    free(pages);
}

uint32_t pages_count_pollers(struct pages *pages) {
    pthread_mutex_lock(&pages->pollers_lock);
    uint32_t count = pollers_count_trusting(&pages->pollers, clock_now_ms());
    pthread_mutex_unlock(&pages->pollers_lock);
    return count;
}

static bool put_health(void *context, const struct http_asker *asker, struct buffer *body) {
    (void)context, (void)asker;
    buffer_printf(body, "ok\n");
    return true;
}

static bool put_readiness(void *context, const struct http_asker *asker, struct buffer *body) {
    struct pages *pages = context;
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(pages->source);
    bool ready = snapshot->status->ready;
    pthread_mutex_lock(&pages->pollers_lock);
    pollers_note(&pages->pollers, asker, ready, clock_now_ms());
    pthread_mutex_unlock(&pages->pollers_lock);
    if (ready)
        buffer_printf(body, "ready\n");
    else
        buffer_printf(body, "not ready: %s\n",
                      pages->source->is_stopping ? "stopping"
                                                 : cluster_state_name(snapshot->status->state));
    snapshot_destroy(snapshot);
    return ready;
}

static bool put_metrics(void *context, const struct http_asker *asker, struct buffer *body) {
    (void)asker;
    struct pages *pages = context;
    metrics_put(body, pages->source, pages_count_pollers(pages));
    return true;
}

static void keep_snapshot(void *context, struct cluster_snapshot *snapshot) {
    struct pages *pages = context;
    pages->snapshot = snapshot;
    sem_post(&pages->snapshot_ready);
}

static void make_status_page(struct pages *pages) {
    cluster_stats_gather(pages->source, REPORT_STATS_MS, keep_snapshot, pages);
    while (sem_wait(&pages->snapshot_ready) != 0) {
    }
    json_t *page = report_status(pages->snapshot);
    json_object_set_new(page, "clock_ms", json_integer((json_int_t)pages->snapshot->gathered_ms));
    json_object_set_new(page, "ring", report_ring(pages->snapshot));
    json_object_set_new(page, "events", events_to_json(pages->events));
    snapshot_destroy(pages->snapshot);
    buffer_clear(&pages->status_page);
    document_put(&pages->status_page, page);
    pages->page_expires_ms = clock_now_ms() + STATUS_PAGE_MS;
}

static bool put_status(void *context, const struct http_asker *asker, struct buffer *body) {
    (void)asker;
    struct pages *pages = context;
    pthread_mutex_lock(&pages->lock);
    if (clock_now_ms() >= pages->page_expires_ms) make_status_page(pages);
    buffer_append(body, buffer_data(&pages->status_page), buffer_size(&pages->status_page));
    pthread_mutex_unlock(&pages->lock);
    return true;
}

static bool put_gateway_note(void *context, const struct http_asker *asker, struct buffer *body) {
    (void)context, (void)asker;
    buffer_printf(
        body,
        "This is a gateway, with /metrics, /healthz and /readyz. Every node has the dashboard.\n");
    return true;
}

static const char plain_text[] = "text/plain; charset=utf-8";
static const char prometheus_text[] = "text/plain; version=0.0.4; charset=utf-8";

static const struct http_page node_pages[] = {
    {"/healthz", plain_text, put_health},
    {"/readyz", plain_text, put_readiness},
    {"/metrics", prometheus_text, put_metrics},
    {"/status.json", "application/json", put_status},
    {0},
};

static const struct http_page gateway_pages[] = {
    {"/healthz", plain_text, put_health},
    {"/readyz", plain_text, put_readiness},
    {"/metrics", prometheus_text, put_metrics},
    {"/", plain_text, put_gateway_note},
    {0},
};

const struct http_page *pages_table(const struct pages *pages) {
    return pages->source->gateway ? gateway_pages : node_pages;
}
