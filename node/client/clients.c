#include "node/client/clients.h"

#include "node/client/client_worker.h"
#include "node/net/listener.h"
#include "node/net/socket.h"
#include "node/options/listen.h"

#include <stdlib.h>
#include <unistd.h>

static const char too_many[] = "ERROR Too many open connections\r\n";

struct client_port {
    struct clients *clients;
    struct listener *listener;
    int fd;
    struct listen_mode mode;
    uint64_t next_log_ms;
};

struct clients {
    struct client_context context;
    uint32_t max_connections;
    struct client_worker *workers;
    uint32_t worker_count;

    /* The first worker's, while it runs. */
    struct client_port *ports;
    size_t port_count;

    struct worker *first_thread;
    struct worker_task stop_accepting;
    atomic_uint draining_workers;
    void (*drained)(void *context);
    void *drained_context;
};

static struct worker_stats *stats_of(struct client_worker *worker) {
    return &client_worker_table(worker)->stats;
}

static bool uses_tls(const struct client_port *port) {
    return port->clients->context.tls && port->mode.security != LISTEN_PLAIN;
}

static enum tls_verify verify_of(const struct client_port *port) {
    if (port->mode.security == LISTEN_BASIC_TLS) return TLS_VERIFY_NEVER;
    return port->mode.security == LISTEN_MUTUAL_TLS ? TLS_VERIFY_ALWAYS : TLS_VERIFY_AS_CONFIGURED;
}

static void turn_away(struct client_port *port, int fd) {
    struct clients *clients = port->clients;
    count_stat(stats_of(clients->workers), STAT_REJECTED_CONNECTIONS);
    if (!uses_tls(port)) (void)send(fd, too_many, sizeof too_many - 1, MSG_NOSIGNAL);
    close(fd);
    if (log_is_due(&port->next_log_ms, clock_now_ms()))
        log_line(&clients->context.logger, LOG_LEVEL_WARNING,
                 "refusing connections: all %u that -c allows are open", clients->max_connections);
}

/* The first worker accepts, and the one with the fewest connections serves. The first wins a tie,
 * so a client that connects for each request seldom crosses threads. */
static void on_accepted(void *context, int fd) {
    struct client_port *port = context;
    struct clients *clients = port->clients;
    struct client_worker *worker = clients->workers;
    uint32_t fewest = UINT32_MAX;
    uint32_t total = 0;
    for (uint32_t i = 0; i < clients->worker_count; i++) {
        uint32_t count = atomic_load_explicit(&stats_of(&clients->workers[i])->open_connections,
                                              memory_order_relaxed);
        total += count;
        if (count >= fewest) continue;
        fewest = count;
        worker = &clients->workers[i];
    }
    if (total >= clients->max_connections) {
        turn_away(port, fd);
        return;
    }
    count_stat(stats_of(clients->workers), STAT_TOTAL_CONNECTIONS);
    atomic_fetch_add_explicit(&stats_of(worker)->open_connections, 1, memory_order_relaxed);
    SSL *ssl = uses_tls(port) ? tls_server_accept(clients->context.tls, verify_of(port)) : NULL;
    client_worker_adopt(worker, fd, ssl, port->mode.dialect, worker == clients->workers);
}

static void add_port(void *context, int fd, struct listen_mode mode) {
    struct clients *clients = context;
    clients->ports = must_realloc(clients->ports, clients->port_count + 1, sizeof *clients->ports);
    clients->ports[clients->port_count++] =
        (struct client_port){.clients = clients, .fd = fd, .mode = mode};
}

struct clients *clients_create(const struct options *options, struct logger logger,
                               uint32_t max_connections, struct failure *failure) {
    struct clients *clients = must_calloc(1, sizeof *clients);
    clients->max_connections = max_connections;
    if (client_context_init(&clients->context, options, logger, failure) &&
        (options->socket_path || listen_on_all(options, 0, add_port, clients, failure)))
        return clients;
    clients_destroy(clients);
    return NULL;
}

bool clients_bind_unix(struct clients *clients, struct failure *failure) {
    const struct options *options = clients->context.options;
    if (!options->socket_path) return true;
    int fd = socket_listen_unix(options->socket_path, options->socket_mode, (int)options->backlog,
                                failure);
    if (fd >= 0) add_port(clients, fd, (struct listen_mode){LISTEN_PLAIN, options->dialect});
    return fd >= 0;
}

void clients_start(struct clients *clients, struct worker *threads, struct store *store,
                   struct stats_source *stats) {
    struct client_context *context = &clients->context;
    context->store = store;
    context->stats = stats;
    clients->first_thread = threads;
    clients->worker_count = context->options->threads;
    clients->workers = must_calloc_aligned(clients->worker_count, sizeof *clients->workers);
    for (uint32_t i = 0; i < clients->worker_count; i++) {
        client_worker_start(&clients->workers[i], context, &threads[i]);
        context->tables[i] = client_worker_table(&clients->workers[i]);
        stats->workers[i] = stats_of(&clients->workers[i]);
    }
    for (size_t i = 0; i < clients->port_count; i++) {
        struct client_port *port = &clients->ports[i];
        port->listener = listener_open(
            &threads->loop, &(struct listener_config){.fd = port->fd,
                                                      .accepted = on_accepted,
                                                      .context = port,
                                                      .refusal = uses_tls(port) ? NULL : too_many,
                                                      .logger = context->logger});
    }
}

void clients_reload_tls(struct clients *clients) {
    client_context_reload_tls(&clients->context, &(struct reload_log){0});
}

static void close_ports(struct clients *clients) {
    const char *socket_path = clients->context.options->socket_path;
    if (socket_path && clients->port_count) unlink(socket_path);
    for (size_t i = 0; i < clients->port_count; i++) {
        if (clients->ports[i].listener) listener_close(clients->ports[i].listener);
        close(clients->ports[i].fd);
    }
    clients->port_count = 0;
}

static void on_worker_drained(void *context) {
    struct clients *clients = context;
    if (atomic_fetch_sub(&clients->draining_workers, 1) == 1)
        clients->drained(clients->drained_context);
}

/* On the first worker, so that each worker gets its last arrivals before it starts draining. */
static void stop_accepting(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct clients *clients = CONTAINER_OF(task, struct clients, stop_accepting);
    close_ports(clients);
    for (uint32_t i = 0; i < clients->worker_count; i++)
        client_worker_drain(&clients->workers[i], on_worker_drained, clients);
}

void clients_drain(struct clients *clients, void (*done)(void *context), void *context) {
    clients->drained = done;
    clients->drained_context = context;
    clients->draining_workers = clients->worker_count;
    clients->stop_accepting.run = stop_accepting;
    worker_post(clients->first_thread, &clients->stop_accepting);
}

void clients_destroy(struct clients *clients) {
    if (!clients) return;
    close_ports(clients);
    client_context_free(&clients->context);
    free(clients->workers);
    free(clients->ports);
    free(clients);
}
