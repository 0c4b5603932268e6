#include "node/http/http.h"

#include "base/hash.h"
#include "node/http/assets.h"
#include "node/http/library.h"
#include "node/net/socket.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREAD_STACK_BYTES = 256 << 10 };

struct http {
    struct MHD_Daemon *daemon;
    const struct http_page *pages;
    void *context;

    pthread_mutex_t lock;          /* for the rest */
    int fds[HTTP_MAX_CONNECTIONS]; /* of the connections that may stay, oldest first */
    size_t fd_count;
};

/* The browser runs only our own files, and talks only to this node. */
static const char *const common_headers[][2] = {
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cache-Control", "no-store"},
    {"Allow", "GET, HEAD"},
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               const void *body, size_t size) {
    struct MHD_Response *response =
        mhd.create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    mhd.add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(common_headers); i++)
        mhd.add_response_header(response, common_headers[i][0], common_headers[i][1]);
    enum MHD_Result result = mhd.queue_response(connection, status, response);
    mhd.destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why) {
    return respond(connection, status, "text/plain; charset=utf-8", why, strlen(why));
}

static const char *type_of(const struct asset *asset) {
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strstr(asset->name, types[i][0])) return types[i][1];
    return "application/octet-stream";
}

static enum MHD_Result serve(const struct http *http, struct MHD_Connection *connection,
                             const char *path, const struct http_asker *asker) {
    for (const struct http_page *page = http->pages; page->path; page++) {
        if (strcmp(path, page->path) != 0) continue;
        struct buffer body = {0};
        unsigned status =
            page->put(http->context, asker, &body) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
        enum MHD_Result result =
            respond(connection, status, page->type, buffer_data(&body), buffer_size(&body));
        buffer_free(&body);
        return result;
    }
    for (const struct asset *asset = assets; asset->name && path[0] == '/'; asset++)
        if (strcmp(path[1] ? path + 1 : "index.html", asset->name) == 0)
            return respond(connection, MHD_HTTP_OK, type_of(asset), asset->data, asset->size);
    return refuse(connection, MHD_HTTP_NOT_FOUND,
                  "not found; try /, /metrics, /healthz or /readyz\n");
}

static struct http_asker identify(struct MHD_Connection *connection, const char *method,
                                  const char *version) {
    const char *agent =
        mhd.lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_USER_AGENT);
    const char *traits[] = {method, version, agent ? agent : ""};
    struct http_asker asker = {
        .address = socket_address_to(
            mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr)};
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        asker.program = hash_bytes(traits[i], strlen(traits[i]), asker.program);
    return asker;
}

/* The library calls once with the headers and again at the request's end. Answering at the first
 * call closes the connection, which suits a refusal only. */
static enum MHD_Result on_request(void *http, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **request_state) {
    (void)upload;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this port is read-only\n");
    if (*upload_size) return MHD_NO;
    if (*request_state) {
        struct http_asker asker = identify(connection, method, version);
        return serve(http, connection, path, &asker);
    }
    *request_state = http;
    return MHD_YES;
}

static void forget(struct http *http, int fd) {
    size_t kept = 0;
    for (size_t i = 0; i < http->fd_count; i++)
        if (http->fds[i] != fd) http->fds[kept++] = http->fds[i];
    http->fd_count = kept;
}

/* The oldest connection gives way to a new one, so that slow clients cannot keep a health probe
 * out. The library reports a connection's end before it closes the descriptor. */
static void on_connection(void *context, struct MHD_Connection *connection, void **socket_state,
                          enum MHD_ConnectionNotificationCode event) {
    (void)socket_state;
    struct http *http = context;
    int fd = mhd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    pthread_mutex_lock(&http->lock);
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget(http, fd);
    } else {
        if (http->fd_count == HTTP_MAX_CONNECTIONS) {
            shutdown(http->fds[0], SHUT_RDWR);
            forget(http, http->fds[0]);
        }
        http->fds[http->fd_count++] = fd;
    }
    pthread_mutex_unlock(&http->lock);
}

/* A thread for each connection, so that a page that waits for other nodes delays no health probe.
 */
struct http *http_start(int listener, const struct http_page *pages, void *context) {
    struct http *http = must_calloc(1, sizeof *http);
    *http = (struct http){.pages = pages, .context = context, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, HTTP_MAX_SOCKETS, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, HTTP_IDLE_S, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, HTTP_REQUEST_BYTES, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_BYTES, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    http->daemon =
        mhd.start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
                         0, NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_CONNECTION,
                         on_connection, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (http->daemon) return http;
    close(listener);
    free(http);
    return NULL;
}

void http_stop(struct http *http) {
    mhd.stop_daemon(http->daemon);
    free(http);
}
