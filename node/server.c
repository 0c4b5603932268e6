#include "node/server.h"

#include "node/admin/answers.h"
#include "node/client/clients.h"
#include "node/cluster/cluster.h"
#include "node/cluster/data_links.h"
#include "node/disk/tier_files.h"
#include "node/http/library.h"
#include "node/http/site.h"
#include "node/items/cluster_state.h"
#include "node/items/memory_file.h"
#include "node/options/listen.h"
#include "node/process.h"
#include "node/system/entropy.h"
#include "node/system/logging.h"
#include "node/transfer/transfer_service.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* Only the main thread uses it, but for the callbacks below. */
struct server {
    const struct options *options;
    struct logger logger;
    struct store *store;
    struct dataplane *dataplane;
    struct worker *workers; /* options->threads of them */
    struct clients *clients;
    struct cluster *cluster;            /* NULL unless this is a member */
    struct gateway *gateway;            /* NULL unless this is a gateway */
    struct memory_file *memory_file;    /* NULL without -e */
    struct tier_files *tier_files;      /* NULL without ext_path */
    struct transfer_service *transfers; /* NULL unless the cluster has been started */
    struct site *site;
    struct stats_source stats;
    struct process process;
    struct keyring keyring;
    struct failure failure;
    int *http_fds; /* not yet given to the site */
    size_t http_count;
    uint32_t worker_count;  /* initialised */
    uint32_t running_count; /* started */
    bool is_accepting;
    atomic_bool has_left, has_failed, is_drained;
};

static void on_cluster_ended(void *context, const char *error) {
    struct server *server = context;
    if (error) log_line(&server->logger, LOG_LEVEL_ERROR, "%s", error);
    server->has_failed = error != NULL;
    server->has_left = true;
    process_nudge();
}

static void on_asked(void *context, struct cluster_call *call, struct agent *agent,
                     const void *request, size_t size) {
    struct server *server = context;
    answers_give(&server->stats, server->transfers, call, agent, request, size);
}

static void on_drained(void *context) {
    ((struct server *)context)->is_drained = true;
    process_nudge();
}

static void keep_http_fd(void *context, int fd, struct listen_mode mode) {
    (void)mode;
    struct server *server = context;
    server->http_fds =
        must_realloc(server->http_fds, server->http_count + 1, sizeof *server->http_fds);
    server->http_fds[server->http_count++] = fd;
}

static void exit_unstarted(int number) {
    (void)number;
    _exit(EXIT_SUCCESS);
}

/* Runs a step of the start that may wait for a name in -l, or for the disk. A signal to stop ends
 * the process at once meanwhile, since it has nothing to hand over. The step starts no thread. */
static bool run_interruptibly(bool (*step)(struct server *), struct server *server) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    (void)signal(SIGTERM, exit_unstarted);
    (void)signal(SIGINT, exit_unstarted);
    pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
    bool ok = step(server);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    return ok;
}

/* Secrets and low ports may be root's alone. The clients' ports come last, since scripts take them
 * as the sign that all are open. */
static bool open_as_root(struct server *server) {
    const struct options *options = server->options;
    struct failure *failure = &server->failure;
    server->stats.max_connections = process_raise_limits(&server->process);
    if (options->http_port &&
        !(http_library_load(failure) &&
          listen_on_all(options, options->http_port, keep_http_fd, server, failure)))
        return false;
    server->clients =
        clients_create(options, server->logger, server->stats.max_connections, failure);
    return server->clients && (!options->key_file || !options_is_clustered(options) ||
                               keyring_load(&server->keyring, options->key_file, failure));
}

/* Outside a cluster vnodes only divide the store, and the state of a few stays in the CPU's cache.
 */
enum { LONE_VNODES = 128 };

static enum compression choose_compression(const struct options *options) {
    if (!options->compress) return COMPRESSION_OFF;
    return options->force_compression ? COMPRESSION_FORCED : COMPRESSION_ON;
}

static void start_store_job(void *context) {
    worker_start_store_job(&((struct server *)context)->workers[0]);
}

static void note_reads(void *context, uint32_t thread) {
    worker_note_reads(&((struct server *)context)->workers[thread]);
}

static uint64_t read_disk_label(void *context) {
    return store_disk_label(((struct server *)context)->store);
}

static bool open_disk_tier(struct server *server, struct disk_config *config) {
    if (!config->file_count) return true;
    struct tier_files_host host = {note_reads, read_disk_label, server};
    server->tier_files =
        tier_files_open(config, server->options->disk_threads, host, &server->failure);
    return server->tier_files != NULL;
}

static bool create_store(struct server *server) {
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
                                  .seed = entropy_draw(),
                                  .first_token = clock_wall_us(),
                                  .logger = server->logger,
                                  .disk = options->disk,
                                  .compression = choose_compression(options),
                                  .start_job = start_store_job,
                                  .job_context = server};
    if (options->gateway) { /* it stays empty, and only hashes keys */
        config.memory_bytes = STORE_MIN_BYTES;
        config.compression = COMPRESSION_OFF;
    }
    if (!open_disk_tier(server, &config.disk)) return false;
    server->store = store_create(&config, clock_now_ms());
    return server->store ||
           failure_set(&server->failure, "cannot reserve %" PRIu64 " MB of memory (-m)",
                       options->memory_bytes >> 20);
}

static bool create_cluster(struct server *server) {
    struct cluster_config config = {.options = server->options,
                                    .keyring = &server->keyring,
                                    .logger = server->logger,
                                    .ended = on_cluster_ended,
                                    .asked = on_asked,
                                    .context = server};
    server->cluster = cluster_create(&config, &server->failure);
    return server->cluster != NULL;
}

static bool create_gateway(struct server *server) {
    keyring_keep_gateway_keys(&server->keyring);
    struct gateway_config config = {.options = server->options,
                                    .keyring = &server->keyring,
                                    .logger = server->logger,
                                    .count_traffic = stats_count_traffic,
                                    .context = &server->stats};
    server->gateway = gateway_create(&config, &server->failure);
    return server->gateway != NULL;
}

static bool take_role(struct server *server) {
    if (server->options->gateway) return create_gateway(server);
    return !options_is_clustered(server->options) || run_interruptibly(create_cluster, server);
}

static void ignore_report(void *context) {
    (void)context;
}

static bool create_workers(struct server *server) {
    const struct options *options = server->options;
    struct dataplane_config config = {
        .store = server->store,
        .memory_bytes = options->memory_bytes,
        .never_evicts = options->refuse_when_full,
        .zone_id = ring_zone_id(options->zone ? options->zone : ""),
        .count = options->threads,
        .stated_count = owners_state_workers(options->threads),
        .vnodes = store_count_vnodes(server->store),
        .max_value_bytes = options->max_value_bytes,
        .request_timeout_ms = options->request_timeout_ms,
        .hash_tag = options->hash_tag,
        .has_lasting_vnodes = options->memory_file || options->disk.file_count,
        .clustered = options_is_clustered(options),
        .gateway_id = server->gateway ? entropy_draw() | 1 : 0,
        .logger = server->logger,
        .report_ready = server->cluster ? cluster_report_ready : ignore_report,
        .context = server->cluster};
    server->dataplane = dataplane_create(&config, clock_now_ms());
    server->workers = must_calloc(options->threads, sizeof *server->workers);
    for (uint32_t i = 0; i < options->threads; i++) {
        struct worker *worker = &server->workers[i];
        int error = worker_init(worker, i, server->store);
        if (error)
            return failure_set(&server->failure, "cannot make a worker: %s", uv_strerror(error));
        server->worker_count++;
        struct dataplane_worker_host host = {worker_wake,        data_links_dial, data_links_send,
                                             data_links_hang_up, worker_load,     worker};
        worker->data_worker = dataplane_attach(server->dataplane, i, &host);
        if (server->cluster) cluster_attach(server->cluster, worker);
        if (server->gateway) gateway_attach(server->gateway, worker);
    }
    return true;
}

/* A cluster's limit on values may be above -I. */
static struct snapshot_store describe_store(const struct server *server,
                                            const struct snapshot_host *host) {
    return (struct snapshot_store){
        .store = server->store,
        .max_value_bytes =
            server->cluster ? STORE_MAX_VALUE_BYTES : server->options->max_value_bytes,
        .host = server->cluster ? host : NULL,
        .disk_label = server->tier_files ? tier_files_found_label(server->tier_files) : 0};
}

/* It comes after all else that may fail, since it uses the file up. */
static bool load_items(struct server *server) {
    const char *path = server->options->memory_file;
    if (!path) return true;
    server->memory_file = memory_file_open(path, server->logger, &server->failure);
    if (!server->memory_file) return false;
    struct cluster_node_state node = {server->dataplane,
                                      server->cluster ? cluster_node_id(server->cluster) : 0};
    struct snapshot_host host = cluster_state_host(&node);
    struct snapshot_store store = describe_store(server, &host);
    enum memory_file_outcome outcome =
        memory_file_load(server->memory_file, &store, &server->failure);
    if (server->cluster)
        cluster_resume(
            server->cluster,
            saved_state_end_load(server->dataplane, outcome == MEMORY_FILE_LOADED, clock_now_ms()));
    return outcome != MEMORY_FILE_FAILED;
}

static void save_items(struct server *server) {
    struct cluster_node_state node = {.dataplane = server->dataplane};
    struct snapshot_host host = cluster_state_host(&node);
    struct snapshot_store store = describe_store(server, &host);
    if (server->memory_file) memory_file_save(server->memory_file, &store);
    memory_file_close(server->memory_file);
}

static bool start_threads(struct server *server) {
    server->stats.store = server->store;
    server->stats.dataplane = server->dataplane;
    server->stats.cluster = server->cluster;
    server->stats.gateway = server->gateway;
    if (server->cluster)
        server->transfers = transfer_service_create(server->cluster, &server->workers[0],
                                                    !server->options->dump_disabled);
    dataplane_limit_memory(server->dataplane, server->options->buffer_bytes);
    clients_start(server->clients, server->workers, server->store, &server->stats);
    server->is_accepting = true;
    for (; server->running_count < server->worker_count; server->running_count++) {
        int error = worker_start(&server->workers[server->running_count]);
        if (error)
            return failure_set(&server->failure, "cannot start a worker: %s", uv_strerror(error));
    }
    while (server->http_count)
        if (!site_serve(server->site, server->http_fds[--server->http_count]))
            return failure_set(&server->failure, "cannot start the HTTP server");
    if (server->cluster) cluster_start(server->cluster, server->dataplane, server->store);
    if (server->gateway) gateway_start(server->gateway, server->dataplane);
    return true;
}

static void log_start(const struct server *server) {
    const struct options *options = server->options;
    struct buffer where = {0};
    for (size_t i = 0; i < options->listen.count; i++)
        buffer_printf(&where, "%s, ", options->listen.items[i]);
    buffer_printf(&where, "port %u", options->port);
    char role[48] = "as a gateway with";
    if (!options->gateway)
        (void)snprintf(role, sizeof role, "with %" PRIu64 " MB and", options->memory_bytes >> 20);
    log_line(&server->logger, LOG_LEVEL_INFO,
             "warmring " WARMRING_VERSION " serves clients on %s, %s %u worker%s",
             options->socket_path ? options->socket_path : buffer_data(&where), role,
             options->threads, options->threads == 1 ? "" : "s");
    buffer_free(&where);
}

static bool start(struct server *server) {
    if (!process_begin(&server->process, &server->failure)) return false;
    server->site = site_create(&server->stats);
    logging_set_listener(site_event_logger(server->site));
    if (!run_interruptibly(open_as_root, server) ||
        !process_drop_root(&server->process, &server->failure) ||
        !clients_bind_unix(server->clients, &server->failure) || !create_store(server) ||
        !take_role(server) || !create_workers(server) || !load_items(server) ||
        !start_threads(server))
        return false;
    log_start(server);
    process_announce_ready(&server->process);
    return true;
}

enum {
    STOP_CHECK_MS = 20,
    BALANCER_WAIT_MS = 60000, /* at most, for load balancers to notice that the process stops */
    LAST_CLIENTS_MS = 1000,   /* at most, for the last clients that they sent to finish and go */
};

static bool has_balancer(struct server *server) {
    return site_has_balancer(server->site);
}

static bool has_clients(struct server *server) {
    struct stats stats;
    stats_read(&server->stats, &stats);
    return stats.values[STAT_CURR_CONNECTIONS] > 0;
}

/* Returns the event, for the caller to act on any but a reload. */
static enum process_event obey(struct server *server, enum process_event event) {
    if (event == PROCESS_RELOAD) clients_reload_tls(server->clients);
    return event;
}

static void serve_while(struct server *server, bool (*holds)(struct server *), uint32_t most_ms) {
    uint64_t until_ms = clock_now_ms() + most_ms;
    do obey(server, process_wait_for(STOP_CHECK_MS));
    while (!server->has_left && holds(server) && clock_now_ms() < until_ms);
}

/* A node that has handed over can serve nobody, so this comes first. */
static void outlast_balancers(struct server *server) {
    server->stats.is_stopping = true;
    if (!has_balancer(server)) return;
    log_line(&server->logger, LOG_LEVEL_INFO,
             "serving on until those that poll /readyz have seen it fail; a second signal stops "
             "at once");
    serve_while(server, has_balancer, BALANCER_WAIT_MS);
    serve_while(server, has_clients, LAST_CLIENTS_MS);
}

/* Clients are served throughout the hand-over. */
static void serve(struct server *server) {
    while (obey(server, process_wait()) != PROCESS_STOP)
        if (server->has_left) return;
    outlast_balancers(server);
    if (!server->cluster || server->has_left) return;
    log_line(&server->logger, LOG_LEVEL_INFO,
             "handing over to the other nodes before stopping; a second signal stops at once");
    cluster_leave(server->cluster);
    while (!server->has_left) obey(server, process_wait());
}

static void stop(struct server *server) {
    if (server->is_accepting) {
        clients_drain(server->clients, on_drained, server);
        while (!server->is_drained) process_wait();
    }
    if (server->site) site_stop(server->site);
    if (server->cluster) cluster_stop(server->cluster);
    if (server->gateway) gateway_stop(server->gateway);
    if (server->transfers) transfer_service_stop(server->transfers);
    for (uint32_t i = 0; i < server->worker_count; i++) worker_stop(&server->workers[i]);
}

static void destroy(struct server *server) {
    while (server->http_count) close(server->http_fds[--server->http_count]);
    free(server->http_fds);
    clients_destroy(server->clients);
    if (server->dataplane) dataplane_destroy(server->dataplane);
    if (server->transfers) transfer_service_destroy(server->transfers);
    if (server->cluster) cluster_destroy(server->cluster);
    if (server->gateway) gateway_destroy(server->gateway);
    for (uint32_t i = 0; i < server->worker_count; i++) worker_destroy(&server->workers[i]);
    free(server->workers);
    if (server->store) store_destroy(server->store);
    logging_set_listener((struct logger){0});
    if (server->site) site_destroy(server->site);
    OPENSSL_cleanse(&server->keyring, sizeof server->keyring);
    process_end(&server->process);
}

int server_run(const struct options *options) {
    struct logger logger = logging_logger();
    struct server server = {.options = options,
                            .logger = logger,
                            .stats = {.options = options,
                                      .started_ms = clock_now_ms(),
                                      .reset_lock = PTHREAD_MUTEX_INITIALIZER},
                            .process = {.options = options, .logger = logger}};
    logging_set_verbosity(options->verbosity);
    bool started = start(&server);
    if (started)
        serve(&server);
    else
        log_line(&logger, LOG_LEVEL_ERROR, "%s", server.failure.text);

    /* Draining needs every worker. With only some, nothing has been promised to anyone yet. */
    if (server.is_accepting && server.running_count < server.worker_count) _exit(EXIT_FAILURE);
    stop(&server);
    save_items(&server);
    if (!tier_files_close(server.tier_files)) {
        log_line(&logger, LOG_LEVEL_WARNING, "stopped, without waiting for a disk that hangs");
        process_end(&server.process);
        _exit(started && !server.has_failed ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    destroy(&server);
    if (!started || server.has_failed) return EXIT_FAILURE;
    log_line(&logger, LOG_LEVEL_INFO, "stopped");
    return EXIT_SUCCESS;
}
