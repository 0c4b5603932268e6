#include "node/http/site.h"

#include "node/http/pages.h"

#include <stdlib.h>

struct site {
    struct events *events;
    struct pages *pages;
    struct http **https;
    size_t http_count;
};

struct site *site_create(struct stats_source *source) {
    struct site *site = must_calloc(1, sizeof *site);
    site->events = events_create();
    site->pages = pages_create(source, site->events);
    return site;
}

void site_destroy(struct site *site) {
    if (!site) return;
    pages_destroy(site->pages);
    events_destroy(site->events);
    free(site);
}

static void add_event(void *events, enum log_level level, const char *line) {
    events_add(events, level, line);
}

struct logger site_event_logger(struct site *site) {
    return (struct logger){add_event, site->events};
}

bool site_serve(struct site *site, int listener) {
    struct http *http = http_start(listener, pages_table(site->pages), site->pages);
    if (!http) return false;
    site->https = must_realloc(site->https, site->http_count + 1, sizeof(struct http *));
    site->https[site->http_count++] = http;
    return true;
}

bool site_has_balancer(struct site *site) {
    return pages_count_pollers(site->pages) > 0;
}

void site_stop(struct site *site) {
    while (site->http_count) http_stop(site->https[--site->http_count]);
    free(site->https);
    site->https = NULL;
}
