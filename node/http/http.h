/* A small read-only HTTP server, on threads of its own: a few computed pages, and the dashboard's
 * files. */
#pragma once

#include "base/address.h"

#include <stdbool.h>

enum {
    HTTP_MAX_CONNECTIONS = 64, /* on each listening socket; one more closes the oldest */
    HTTP_MAX_SOCKETS = 128,    /* the same, with those that are still closing */
    HTTP_IDLE_S = 10,          /* a connection that is silent this long is closed */
    HTTP_REQUEST_BYTES = 32 << 10,
};

struct http_asker {
    struct address address;
    uint64_t program; /* a hash of the method, the version and the User-Agent */
};

struct http_page {
    const char *path; /* NULL ends a table */
    const char *type;
    /* Called on several threads at once, and it may block briefly. False gives status 503. */
    bool (*put)(void *context, const struct http_asker *asker, struct buffer *body);
};

struct http;

/* Takes over the listening socket, also if it fails and returns NULL. `pages` must outlive it.
 * http_library_load comes first. */
struct http *http_start(int listener, const struct http_page *pages, void *context);

/* Returns once no page is being made. */
void http_stop(struct http *http);
