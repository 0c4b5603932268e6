#include "node/server.h"

#include "node/admin/admin.h"
#include "node/client/clients.h"
#include "node/cluster/cluster.h"
#include "node/options/listen.h"
#include "node/process.h"
#include "node/system/logging.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The server, and what only the main thread needs to start and stop it. */
struct node {
    struct server server;
    struct process process;
    struct keyring keyring;
    struct failure failure;
    int *http_fds; /* not yet given to the admin */
    size_t http_count;
    uint32_t worker_count;  /* initialised */
    uint32_t running_count; /* started */
    bool is_accepting;
    atomic_bool has_left, has_failed, is_drained;
};

static void on_cluster_ended(void *context, const char *error) {
    struct node *node = context;
    if (error) log_line(&node->server.logger, LOG_LEVEL_ERROR, "%s", error);
    node->has_failed = error != NULL;
    node->has_left = true;
    process_nudge();
}

static void on_asked(void *context, struct cluster_call *call, struct agent *agent,
                     const void *request, size_t size) {
    admin_asked(((struct node *)context)->server.admin, call, agent, request, size);
}

static void on_drained(void *context) {
    ((struct node *)context)->is_drained = true;
    process_nudge();
}

static void note_event(void *admin, enum log_level level, const char *line) {
    admin_note_event(admin, level, line);
}

static void keep_http_fd(void *context, int fd, enum listen_security security) {
    (void)security;
    struct node *node = context;
    node->http_fds = must_realloc(node->http_fds, node->http_count + 1, sizeof *node->http_fds);
    node->http_fds[node->http_count++] = fd;
}

static void exit_unstarted(int number) {
    (void)number;
    _exit(EXIT_SUCCESS);
}

/* Runs a step of the start that may wait for a name in -l, or for the disk. A signal to stop ends
 * the process at once meanwhile, since it has nothing to hand over. The step starts no thread. */
static bool run_interruptibly(bool (*step)(struct node *), struct node *node) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    (void)signal(SIGTERM, exit_unstarted);
    (void)signal(SIGINT, exit_unstarted);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
    bool ok = step(node);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    return ok;
}

/* Secrets and low ports may be root's alone. */
static bool open_as_root(struct node *node) {
    const struct options *options = node->server.options;
    struct failure *failure = &node->failure;
    node->server.clients =
        clients_create(&node->server, process_raise_limits(&node->process), failure);
    return node->server.clients &&
           (!options->http_port ||
            listen_on_all(options, options->http_port, keep_http_fd, node, failure)) &&
           (!options->key_file || !options_is_clustered(options) ||
            keyring_load(&node->keyring, options->key_file, failure));
}

/* Outside a cluster vnodes only divide the store, and the state of a few stays in the CPU's cache.
 */
enum { LONE_VNODES = 128 };

static bool create_store(struct node *node) {
    struct server *server = &node->server;
    const struct options *options = server->options;
    struct store_config config = {.memory_bytes = options->memory_bytes,
                                  .max_value_bytes = options->max_value_bytes,
                                  .vnodes =
                                      options_is_clustered(options) ? RING_VNODES : LONE_VNODES,
                                  .threads = options->threads,
                                  .persistent_share = options->persistent_share,
                                  .persistent_ttl_s = options->persistent_ttl_s,
                                  .ttl_jitter = options->ttl_jitter,
                                  .refuse_when_full = options->refuse_when_full,
                                  .seed = process_entropy(),
                                  .first_token = clock_wall_us(),
                                  .logger = server->logger};
    server->store = store_create(&config, clock_now_ms());
    return server->store ||
           failure_set(&node->failure, "cannot reserve %" PRIu64 " MB of memory (-m)",
                       options->memory_bytes >> 20);
}

static bool create_cluster(struct node *node) {
    struct server *server = &node->server;
    struct cluster_config config = {.options = server->options,
                                    .keyring = &node->keyring,
                                    .logger = server->logger,
                                    .ended = on_cluster_ended,
                                    .asked = on_asked,
                                    .context = node};
    server->cluster = cluster_create(&config, &node->failure);
    return server->cluster != NULL;
}

static bool create_workers(struct node *node) {
    struct server *server = &node->server;
    const struct options *options = server->options;
    struct dataplane_config config = {.store = server->store,
                                      .count = options->threads,
                                      .vnodes = store_count_vnodes(server->store),
                                      .max_value_bytes = options->max_value_bytes,
                                      .request_timeout_ms = options->request_timeout_ms,
                                      .hash_tag = options->hash_tag,
                                      .clustered = server->cluster != NULL,
                                      .logger = server->logger,
                                      .report_ready = cluster_report_ready,
                                      .context = server->cluster};
    server->dataplane = dataplane_create(&config, clock_now_ms());
    server->workers = must_calloc(options->threads, sizeof *server->workers);
    for (uint32_t i = 0; i < options->threads; i++) {
        struct worker *worker = &server->workers[i];
        int error = worker_init(worker, i, server->store);
        if (error)
            return failure_set(&node->failure, "cannot make a worker: %s", uv_strerror(error));
        node->worker_count++;
        struct dataplane_worker_host host = {worker_wake, cluster_dial, cluster_send,
                                             cluster_hang_up, worker};
        worker->data_worker = dataplane_attach(server->dataplane, i, &host);
        if (server->cluster) cluster_attach(server->cluster, worker);
    }
    return true;
}

static bool start_threads(struct node *node) {
    struct server *server = &node->server;
    clients_start(server->clients);
    node->is_accepting = true;
    for (; node->running_count < node->worker_count; node->running_count++) {
        int error = worker_start(&server->workers[node->running_count]);
        if (error)
            return failure_set(&node->failure, "cannot start a worker: %s", uv_strerror(error));
    }
    while (node->http_count)
        if (!admin_serve_http(server->admin, node->http_fds[--node->http_count]))
            return failure_set(&node->failure, "cannot start the HTTP server");
    if (server->cluster) cluster_start(server->cluster, server->dataplane, server->store);
    return true;
}

static void log_start(const struct server *server) {
    const struct options *options = server->options;
    struct buffer where = {0};
    for (size_t i = 0; i < options->listen.count; i++)
        buffer_printf(&where, "%s, ", options->listen.items[i]);
    buffer_printf(&where, "port %u", options->port);
    log_line(&server->logger, LOG_LEVEL_INFO,
             "warmring " WARMRING_VERSION " serves clients on %s, with %" PRIu64
             " MB and %u worker%s",
             options->socket_path ? options->socket_path : buffer_data(&where),
             options->memory_bytes >> 20, options->threads, options->threads == 1 ? "" : "s");
    buffer_free(&where);
}

static bool start(struct node *node) {
    struct server *server = &node->server;
    if (!process_begin(&node->process, &node->failure)) return false;
    server->admin = admin_create(server);
    logging_set_listener((struct logger){note_event, server->admin});
    if (!run_interruptibly(open_as_root, node) ||
        !process_drop_root(&node->process, &node->failure) ||
        !clients_bind_unix(server->clients, &node->failure) || !create_store(node) ||
        (options_is_clustered(server->options) && !run_interruptibly(create_cluster, node)) ||
        !create_workers(node) || !start_threads(node))
        return false;
    log_start(server);
    process_announce_ready(&node->process);
    return true;
}

/* Clients are served throughout the hand-over. */
static void serve(struct node *node) {
    struct server *server = &node->server;
    for (bool is_leaving = false; !node->has_left;) {
        enum process_event event = process_wait();
        if (event == PROCESS_RELOAD) clients_reload_tls(server->clients);
        if (event != PROCESS_STOP || is_leaving) continue;
        if (!server->cluster) return;
        log_line(&server->logger, LOG_LEVEL_INFO,
                 "handing over to the other nodes before stopping; a second signal stops at once");
        is_leaving = true;
        cluster_leave(server->cluster);
    }
}

static void stop(struct node *node) {
    struct server *server = &node->server;
    if (node->is_accepting) {
        clients_drain(server->clients, on_drained, node);
        while (!node->is_drained) process_wait();
    }
    if (server->admin) admin_stop_http(server->admin);
    if (server->cluster) cluster_stop(server->cluster);
    for (uint32_t i = 0; i < node->worker_count; i++) worker_stop(&server->workers[i]);
}

static void destroy(struct node *node) {
    struct server *server = &node->server;
    while (node->http_count) close(node->http_fds[--node->http_count]);
    free(node->http_fds);
    clients_destroy(server->clients);
    if (server->dataplane) dataplane_destroy(server->dataplane);
    if (server->cluster) cluster_destroy(server->cluster);
    for (uint32_t i = 0; i < node->worker_count; i++) worker_destroy(&server->workers[i]);
    free(server->workers);
    if (server->store) store_destroy(server->store);
    logging_set_listener((struct logger){0});
    if (server->admin) admin_destroy(server->admin);
    OPENSSL_cleanse(&node->keyring, sizeof node->keyring);
    process_end(&node->process);
}

int server_run(const struct options *options) {
    struct logger logger = logging_logger();
    struct node node = {
        .server = {.options = options, .logger = logger, .started_ms = clock_now_ms()},
        .process = {.options = options, .logger = logger}};
    logging_set_verbosity(options->verbosity);
    bool started = start(&node);
    if (started)
        serve(&node);
    else
        log_line(&logger, LOG_LEVEL_ERROR, "%s", node.failure.text);

    /* Draining needs every worker. With only some, nothing has been promised to anyone yet. */
    if (node.is_accepting && node.running_count < node.worker_count) _exit(EXIT_FAILURE);
    stop(&node);
    destroy(&node);
    if (!started || node.has_failed) return EXIT_FAILURE;
    log_line(&logger, LOG_LEVEL_INFO, "stopped");
    return EXIT_SUCCESS;
}
