/* The client ports: binding, accepting, and sharing connections among the workers. */
#include "node/client/accounts.h"
#include "node/client/connection.h"
#include "node/client/prefixes.h"
#include "node/net/listener.h"
#include "node/net/socket.h"
#include "node/options/listen.h"
#include "node/process.h"

#include <stdlib.h>
#include <unistd.h>

static const char too_many[] = "ERROR Too many open connections\r\n";

struct client_port {
    struct clients *clients;
    struct listener *listener;
    int fd;
    enum listen_security security;
    uint64_t next_log_ms;
};

/* A connection on its way to another worker. */
struct arrival {
    struct worker_task task;
    struct client_worker *worker;
    int fd;
    SSL *ssl;
};

static void arrive(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct arrival *arrival = CONTAINER_OF(task, struct arrival, task);
    connection_open(arrival->worker, arrival->fd, arrival->ssl);
    free(arrival);
}

static bool uses_tls(const struct client_port *port) {
    return port->clients->tls && port->security != LISTEN_PLAIN;
}

static enum tls_verify verify_of(const struct client_port *port) {
    if (port->security == LISTEN_BASIC_TLS) return TLS_VERIFY_NEVER;
    return port->security == LISTEN_MUTUAL_TLS ? TLS_VERIFY_ALWAYS : TLS_VERIFY_AS_CONFIGURED;
}

static void turn_away(struct client_port *port, int fd) {
    struct clients *clients = port->clients;
    count_stat(&clients->workers[0], STAT_REJECTED_CONNECTIONS);
    if (!uses_tls(port)) (void)send(fd, too_many, sizeof too_many - 1, MSG_NOSIGNAL);
    close(fd);
    if (log_is_due(&port->next_log_ms, clock_now_ms()))
        log_line(&clients->server->logger, LOG_LEVEL_WARNING,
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
        uint32_t count =
            atomic_load_explicit(&clients->workers[i].open_count, memory_order_relaxed);
        total += count;
        if (count >= fewest) continue;
        fewest = count;
        worker = &clients->workers[i];
    }
    if (total >= clients->max_connections) {
        turn_away(port, fd);
        return;
    }
    count_stat(&clients->workers[0], STAT_TOTAL_CONNECTIONS);
    atomic_fetch_add_explicit(&worker->open_count, 1, memory_order_relaxed);
    SSL *ssl = uses_tls(port) ? tls_server_accept(clients->tls, verify_of(port)) : NULL;
    if (worker == clients->workers) {
        connection_open(worker, fd, ssl);
        return;
    }
    struct arrival *arrival = must_calloc(1, sizeof *arrival);
    *arrival = (struct arrival){.task.run = arrive, .worker = worker, .fd = fd, .ssl = ssl};
    worker_post(worker->thread, &arrival->task);
}

static void add_port(void *context, int fd, enum listen_security security) {
    struct clients *clients = context;
    clients->ports = must_realloc(clients->ports, clients->port_count + 1, sizeof *clients->ports);
    clients->ports[clients->port_count++] =
        (struct client_port){.clients = clients, .fd = fd, .security = security};
}

static bool load_secrets(struct clients *clients, struct failure *failure) {
    const struct options *options = clients->server->options;
    if (options->auth_file && !(clients->accounts = accounts_load(options->auth_file, failure)))
        return false;
    if (!options->tls) return true;
    struct tls_server_config config = {.chain_cert = options->tls_chain_file,
                                       .key = options->tls_key_file,
                                       .ca_cert = options->tls_ca_file,
                                       .ciphers = options->tls_ciphers,
                                       .key_format = options->tls_key_format,
                                       .verify_mode = options->tls_verify,
                                       .min_version = options->tls_min_version,
                                       .session_cache = options->tls_session_cache};
    clients->tls = tls_server_create(&config, failure);
    return clients->tls != NULL;
}

struct clients *clients_create(struct server *server, uint32_t max_connections,
                               struct failure *failure) {
    const struct options *options = server->options;
    struct clients *clients = must_calloc(1, sizeof *clients);
    clients->server = server;
    clients->max_connections = max_connections;
    clients->new_parser = (struct parser){.max_value_bytes = options->max_value_bytes,
                                          .dialect = (uint8_t)options->dialect,
                                          .flush_disabled = options->flush_disabled,
                                          .has_login = options->auth_file != NULL,
                                          .locked = options->auth_file != NULL};
    clients->prefixes =
        prefixes_create(options->delimiter ? options->delimiter[0] : ':', process_entropy());
    clients->counts_prefixes = options->delimiter != NULL;
    pthread_mutex_init(&clients->reset_lock, NULL);
    if (load_secrets(clients, failure) &&
        (options->socket_path || listen_on_all(options, 0, add_port, clients, failure)))
        return clients;
    clients_destroy(clients);
    return NULL;
}

bool clients_bind_unix(struct clients *clients, struct failure *failure) {
    const struct options *options = clients->server->options;
    if (!options->socket_path) return true;
    int fd = socket_listen_unix(options->socket_path, options->socket_mode, (int)options->backlog,
                                failure);
    if (fd >= 0) add_port(clients, fd, LISTEN_PLAIN);
    return fd >= 0;
}

void clients_start(struct clients *clients) {
    struct server *server = clients->server;
    dataplane_limit_memory(server->dataplane, server->options->buffer_bytes);
    clients->budget = dataplane_budget(server->dataplane);
    clients->worker_count = server->options->threads;
    clients->workers = must_calloc_aligned(clients->worker_count, sizeof *clients->workers);
    for (uint32_t i = 0; i < clients->worker_count; i++)
        client_worker_start(&clients->workers[i], clients, &server->workers[i]);
    for (size_t i = 0; i < clients->port_count; i++) {
        struct client_port *port = &clients->ports[i];
        port->listener =
            listener_open(&server->workers[0].loop,
                          &(struct listener_config){.fd = port->fd,
                                                    .accepted = on_accepted,
                                                    .context = port,
                                                    .refusal = uses_tls(port) ? NULL : too_many,
                                                    .logger = server->logger});
    }
}

bool clients_refresh_tls(struct clients *clients, struct reload_log *log) {
    if (!clients->tls) return true;
    const struct logger *logger = &clients->server->logger;
    struct failure failure;
    bool ok = tls_server_reload(clients->tls, &failure);
    if (!log_is_due(ok ? &log->next_success_ms : &log->next_failure_ms, clock_now_ms())) return ok;
    if (ok)
        log_line(logger, LOG_LEVEL_INFO, "reloaded the TLS certificates");
    else
        log_line(logger, LOG_LEVEL_ERROR, "keeping the old TLS certificates: %s", failure.text);
    return ok;
}

bool clients_reload_tls(struct clients *clients) {
    return clients_refresh_tls(clients, &(struct reload_log){0});
}

static void close_ports(struct clients *clients) {
    const char *socket_path = clients->server->options->socket_path;
    if (socket_path && clients->port_count) unlink(socket_path);
    for (size_t i = 0; i < clients->port_count; i++) {
        if (clients->ports[i].listener) listener_close(clients->ports[i].listener);
        close(clients->ports[i].fd);
    }
    clients->port_count = 0;
}

/* On the first worker, so that each worker gets its last arrivals before it starts draining. */
static void stop_accepting(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct clients *clients = CONTAINER_OF(task, struct clients, stop_accepting);
    close_ports(clients);
    for (uint32_t i = 0; i < clients->worker_count; i++)
        worker_post(clients->workers[i].thread, &clients->workers[i].drain);
}

void clients_drain(struct clients *clients, void (*done)(void *context), void *context) {
    clients->drained = done;
    clients->drained_context = context;
    clients->draining_workers = clients->worker_count;
    clients->stop_accepting.run = stop_accepting;
    worker_post(clients->workers[0].thread, &clients->stop_accepting);
}

void clients_destroy(struct clients *clients) {
    if (!clients) return;
    close_ports(clients);
    for (uint32_t i = 0; i < clients->worker_count; i++)
        client_worker_destroy(&clients->workers[i]);
    tls_server_destroy(clients->tls);
    accounts_destroy(clients->accounts);
    prefixes_destroy(clients->prefixes);
    free(clients->workers);
    free(clients->ports);
    free(clients);
}
