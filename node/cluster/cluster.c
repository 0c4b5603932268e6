#include "node/cluster/control.h"
#include "node/peer/link_tls.h"
#include "node/system/entropy.h"

#include <openssl/ssl.h>
#include <stdio.h>

/* A cluster_ask_others on its way to the control thread. */
struct ask {
    struct control_task task;
    struct cluster *cluster;
    struct buffer request;
    uint32_t timeout_ms;
    cluster_replies_fn *done;
    void *context;
};

static struct agent_config describe_node(const struct cluster *cluster) {
    const struct options *options = cluster->config.options;
    uint32_t stated_workers = owners_state_workers(options->threads);
    struct agent_config config = {
        .profile = {.version = WARMRING_VERSION,
                    .features = FEATURES_KNOWN,
                    .weight = options->weight,
                    .workers = (uint16_t)stated_workers,
                    .absent_workers = (uint8_t)(stated_workers - options->threads),
                    .saves_items = options->memory_file != NULL,
                    .published_port = (uint16_t)options->published_port,
                    .client_port = options->socket_path ? 0 : (uint16_t)options->port},
        .settings = {.vnodes = RING_VNODES,
                     .copies = options->copies,
                     .max_value_bytes = options->max_value_bytes,
                     .hash_tag = options->hash_tag},
        .address = cluster->advertised,
        .wall_offset_ms = (clock_wall_us() / 1000) - clock_now_ms(),
        .expect = options->expect,
        .rebuild_delay_ms = options->rebuild_delay_s * UINT64_C(1000),
        .logger = cluster->config.logger,
    };
    if (options->name)
        (void)snprintf(config.profile.name, NODE_NAME_BYTES, "%s", options->name);
    else
        locator_make_name(cluster->locator, config.profile.name);
    (void)snprintf(config.profile.zone, ZONE_NAME_BYTES, "%s", options->zone ? options->zone : "");
    if (options->published_host)
        (void)snprintf(config.profile.published_host, PUBLISHED_HOST_BYTES, "%s",
                       options->published_host);
    for (size_t i = 0; i < COUNT_OF(config.entropy); i++) config.entropy[i] = entropy_draw();
    return config;
}

static bool create_agent(struct cluster *cluster, struct failure *failure) {
    struct buffer saved = {0};
    if (data_dir_load(cluster->dir, &saved, failure)) {
        struct agent_config config = describe_node(cluster);
        struct agent_host host = control_agent_host(cluster);
        const char *error = NULL;
        cluster->agent = agent_create(&config, &host, buffer_data(&saved), buffer_size(&saved),
                                      clock_now_ms(), &error);
        if (!cluster->agent) data_dir_reject(cluster->dir, error, failure);
    }
    buffer_free(&saved);
    return cluster->agent != NULL;
}

static bool set_up(struct cluster *cluster, struct failure *failure) {
    const struct options *options = cluster->config.options;
    const struct keyring *keyring = cluster->config.keyring;
    bool has_key = keyring->count > 0;
    if (keyring->is_gateway)
        return failure_set(failure,
                           "the key file %s has a gateway key, which only --gateway can use; a "
                           "node needs the cluster key",
                           options->key_file);
    struct own_address own;
    cluster->locator = locator_create(options, has_key, cluster->config.logger, &own, failure);
    if (!cluster->locator || !binding_is_allowed(&own.bound, has_key, failure) ||
        (!binding_open(&cluster->binding, &own.bound, failure) && !own.is_stopgap))
        return false;
    cluster->advertised = own.advertised;
    cluster->dir = data_dir_open(options->data_dir, (uint16_t)options->peer_port, failure);
    cluster->feed = cluster->dir ? ring_feed_create(failure) : NULL;
    if (!cluster->feed || !create_agent(cluster, failure)) return false;
    cluster->status = agent_read_status(cluster->agent, clock_now_ms());
    cluster->handshaker =
        (struct handshaker){.loop = &cluster->loop,
                            .keyring = keyring,
                            .tls = keyring->count ? link_tls_create(keyring) : NULL,
                            .log.logger = cluster->config.logger};
    cluster->greeter = greeter_create(
        &(struct greeter_config){&cluster->handshaker, &cluster->queue, control_admit, cluster},
        failure);
    if (!cluster->greeter) return false;
    log_line(&cluster->config.logger, LOG_LEVEL_INFO, "peers reach this node at %s, %s",
             address_format(&cluster->advertised).text,
             keyring->count ? "encrypted" : "without a key");
    return true;
}

struct cluster *cluster_create(const struct cluster_config *config, struct failure *failure) {
    struct cluster *cluster = must_calloc(1, sizeof *cluster);
    int error = uv_loop_init(&cluster->loop);
    if (error) {
        failure_set(failure, "cannot make the control loop: %s", uv_strerror(error));
        free(cluster);
        return NULL;
    }
    cluster->config = *config;
    pthread_mutex_init(&cluster->view_lock, NULL);
    control_queue_open(&cluster->queue, &cluster->loop);
    if (set_up(cluster, failure)) return cluster;
    cluster_stop(cluster);
    cluster_destroy(cluster);
    return NULL;
}

void cluster_attach(struct cluster *cluster, struct worker *worker) {
    cluster->workers[worker->index] = data_links_create(worker, &cluster->handshaker);
}

uint64_t cluster_node_id(const struct cluster *cluster) {
    for (uint32_t i = 0; i < cluster->status->node_count; i++)
        if (cluster->status->nodes[i].is_self) return cluster->status->nodes[i].node_id;
    return 0;
}

void cluster_resume(struct cluster *cluster, uint64_t boot_id) {
    agent_resume(cluster->agent, boot_id);
}

void cluster_start(struct cluster *cluster, struct dataplane *dataplane,
                   const struct store *store) {
    cluster->store = store;
    cluster->dataplane = dataplane;
    greeter_start(cluster->greeter);
    ring_feed_start(cluster->feed);
    CHECK(pthread_create(&cluster->thread, NULL, control_run, cluster) == 0);
    pthread_setname_np(cluster->thread, "control");
}

void cluster_stop(struct cluster *cluster) {
    if (cluster->dataplane) {
        cluster->stop_wanted = true;
        control_queue_post(&cluster->queue, NULL);
        pthread_join(cluster->thread, NULL);
    } else {
        control_queue_close(&cluster->queue);
        uv_run(&cluster->loop, UV_RUN_DEFAULT);
    }
    for (size_t i = 0; i < DATAPLANE_MAX_WORKERS; i++)
        if (cluster->workers[i]) data_links_stop(cluster->workers[i]);
}

void cluster_destroy(struct cluster *cluster) {
    for (size_t i = 0; i < DATAPLANE_MAX_WORKERS; i++)
        if (cluster->workers[i]) data_links_destroy(cluster->workers[i]);
    if (cluster->agent) agent_destroy(cluster->agent);
    greeter_destroy(cluster->greeter);
    ring_feed_destroy(cluster->feed);
    locator_destroy(cluster->locator);
    array_free(&cluster->seeds);
    binding_close(&cluster->binding);
    data_dir_close(cluster->dir);
    SSL_CTX_free(cluster->handshaker.tls);
    ring_drop(cluster->ring);
    free(cluster->status);
    pthread_mutex_destroy(&cluster->view_lock);
    CHECK(uv_loop_close(&cluster->loop) == 0);
    free(cluster);
}

void cluster_report_ready(void *cluster) {
    struct cluster *told = cluster;
    if (!atomic_exchange(&told->report_waiting, true)) control_queue_post(&told->queue, NULL);
}

void cluster_leave(struct cluster *cluster) {
    cluster->leave_wanted = true;
    control_queue_post(&cluster->queue, NULL);
}

struct cluster_status *cluster_read_status(struct cluster *cluster) {
    pthread_mutex_lock(&cluster->view_lock);
    size_t size =
        sizeof *cluster->status + cluster->status->node_count * sizeof *cluster->status->nodes;
    struct cluster_status *status = memcpy(must_calloc(1, size), cluster->status, size);
    pthread_mutex_unlock(&cluster->view_lock);
    return status;
}

struct ring *cluster_read_ring(struct cluster *cluster) {
    pthread_mutex_lock(&cluster->view_lock);
    struct ring *ring = cluster->ring ? ring_hold(cluster->ring) : NULL;
    pthread_mutex_unlock(&cluster->view_lock);
    return ring;
}

struct ring_feed_stats cluster_read_gateways(struct cluster *cluster) {
    return ring_feed_read_stats(cluster->feed);
}

static void run_ask(struct control_task *task, bool delivered) {
    struct ask *ask = CONTAINER_OF(task, struct ask, task);
    if (delivered)
        queries_begin(&ask->cluster->queries, ask->cluster->status, &ask->request, ask->timeout_ms,
                      ask->done, ask->context);
    else
        ask->done(ask->context, NULL, 0);
    buffer_free(&ask->request);
    free(ask);
}

void cluster_ask_others(struct cluster *cluster, const void *request, size_t size,
                        uint32_t timeout_ms, cluster_replies_fn *done, void *context) {
    CHECK(size <= CLUSTER_REQUEST_BYTES);
    struct ask *ask = must_calloc(1, sizeof *ask);
    *ask = (struct ask){.task.run = run_ask,
                        .cluster = cluster,
                        .timeout_ms = timeout_ms,
                        .done = done,
                        .context = context};
    buffer_append(&ask->request, request, size);
    control_queue_post(&cluster->queue, &ask->task);
}

static void run_answer(struct control_task *task, bool delivered) {
    struct cluster_call *call = CONTAINER_OF(task, struct cluster_call, task);
    if (delivered)
        port_answer(call->cluster->port, call->asker, buffer_data(&call->reply),
                    buffer_size(&call->reply));
    buffer_free(&call->reply);
    free(call);
}

void cluster_answer(struct cluster_call *call, const void *reply, size_t size) {
    CHECK(size <= CLUSTER_REPLY_BYTES);
    call->task.run = run_answer;
    buffer_append(&call->reply, reply, size);
    control_queue_post(&call->cluster->queue, &call->task);
}
