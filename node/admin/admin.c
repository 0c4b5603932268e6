#include "node/admin/admin.h"

#include "node/admin/answers.h"
#include "node/http/pages.h"

#include <stdlib.h>

struct admin {
    struct server *server;
    struct events *events;
    struct pages *pages;
    struct http **https;
    size_t http_count;
};

struct admin *admin_create(struct server *server) {
    struct admin *admin = must_calloc(1, sizeof *admin);
    admin->server = server;
    admin->events = events_create();
    admin->pages = pages_create(server, admin->events);
    return admin;
}

void admin_destroy(struct admin *admin) {
    if (!admin) return;
    pages_destroy(admin->pages);
    events_destroy(admin->events);
    free(admin);
}

void admin_note_event(struct admin *admin, enum log_level level, const char *line) {
    events_add(admin->events, level, line);
}

bool admin_serve_http(struct admin *admin, int listener) {
    struct http *http = http_start(listener, pages_table, admin->pages);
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

void admin_asked(struct admin *admin, struct cluster_call *call, struct agent *agent,
                 const void *request, size_t size) {
    answers_give(admin->server, call, agent, request, size);
}
