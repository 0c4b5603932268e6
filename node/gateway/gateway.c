#include "node/gateway/gateway.h"

#include "node/cluster/data_links.h"
#include "node/cluster/loop_thread.h"
#include "node/gateway/subscription.h"
#include "node/peer/link_tls.h"
#include "node/peer/timers.h"

#include <openssl/ssl.h>
#include <stdio.h>

/* What the last answer said. */
struct gateway_view {
    struct ring *ring; /* NULL before the first */
    uint64_t ready_until_ms;
    bool is_whole;
    char leader[NODE_NAME_BYTES];
};

struct gateway {
    struct gateway_config config;
    struct node_profile profile;
    struct dataplane *dataplane;
    struct data_links *workers[DATAPLANE_MAX_WORKERS];
    struct loop_thread thread;
    struct control_task note_seeds;
    atomic_bool has_new_seeds; /* and `note_seeds` is in the queue */

    pthread_mutex_t view_lock;
    struct gateway_view view;

    /* The thread's. */
    struct handshaker handshaker;
    struct resolver *seeds;
    struct subscription *subscription;
};

static void on_answered(void *context, const struct ring_answer *answer, struct ring *ring) {
    struct gateway *gateway = context;
    struct ring *old = gateway->view.ring;
    struct gateway_view view = {.ring = ring_hold(ring ? ring : old),
                                .ready_until_ms = clock_now_ms() + GATEWAY_READY_MS,
                                .is_whole = answer->is_whole};
    memcpy(view.leader, answer->leader, sizeof view.leader);
    dataplane_publish_lease(gateway->dataplane, UINT64_MAX);
    if (ring) dataplane_publish_ring(gateway->dataplane, ring, clock_wall_us());
    pthread_mutex_lock(&gateway->view_lock);
    gateway->view = view;
    pthread_mutex_unlock(&gateway->view_lock);
    ring_drop(old);
}

/* Only this ends the lease, and not the clock. So a gateway that was frozen looks for the nodes
 * before it takes waiting for hopeless. */
static void on_lost(void *context) {
    dataplane_publish_lease(((struct gateway *)context)->dataplane,
                            clock_now_ms() + RING_NODE_SILENCE_MS);
}

static struct gateway_traffic count_traffic(void *context) {
    const struct gateway_config *config = &((struct gateway *)context)->config;
    return config->count_traffic(config->context);
}

static void describe_cluster(const struct gateway_view *view, struct cluster_status *status) {
    const struct ring *ring = view->ring;
    status->ready = clock_now_ms() < view->ready_until_ms;
    status->state = !status->ready   ? CLUSTER_NO_QUORUM
                    : view->is_whole ? CLUSTER_OK
                                     : CLUSTER_HEALING;
    status->cluster_id = ring->cluster_id;
    status->epoch = ring->epoch;
    status->settings = (struct cluster_settings){ring->vnodes, ring->copies, ring->max_value_bytes,
                                                 ring->hash_tag};
    for (uint16_t i = 0; i < ring->member_count; i++)
        status->nodes_up += ring->members[i].up_since != 0;
    if (!status->ready || !*view->leader) return;
    struct node_status *leader = &status->nodes[status->node_count++];
    *leader = (struct node_status){.state = NODE_UP, .member = RING_NOBODY, .is_leader = true};
    memcpy(leader->profile.name, view->leader, sizeof view->leader);
}

struct cluster_status *gateway_read_status(struct gateway *gateway) {
    struct cluster_status *status = must_calloc(1, sizeof *status + (2 * sizeof *status->nodes));
    status->state = CLUSTER_FORMING;
    status->nodes[status->node_count++] = (struct node_status){
        .profile = gateway->profile, .state = NODE_UP, .member = RING_NOBODY, .is_self = true};
    pthread_mutex_lock(&gateway->view_lock);
    if (gateway->view.ring) describe_cluster(&gateway->view, status);
    pthread_mutex_unlock(&gateway->view_lock);
    return status;
}

static void note_seeds(struct control_task *task, bool delivered) {
    struct gateway *gateway = CONTAINER_OF(task, struct gateway, note_seeds);
    gateway->has_new_seeds = false;
    if (delivered && gateway->subscription) subscription_note_seeds(gateway->subscription);
}

/* On a resolver's thread. */
static void on_resolved(void *context) {
    struct gateway *gateway = context;
    if (!atomic_exchange(&gateway->has_new_seeds, true))
        control_queue_post(&gateway->thread.queue, &gateway->note_seeds);
}

struct gateway *gateway_create(const struct gateway_config *config, struct failure *failure) {
    const struct options *options = config->options;
    struct resolver *seeds = resolver_create(
        &(struct resolver_config){"--join", options->join, (uint16_t)options->peer_port,
                                  DEFAULT_PEER_PORT, config->logger},
        failure);
    if (!seeds) return NULL;
    struct gateway *gateway = must_calloc(1, sizeof *gateway);
    *gateway = (struct gateway){.config = *config,
                                .profile.version = WARMRING_VERSION,
                                .note_seeds.run = note_seeds,
                                .view_lock = PTHREAD_MUTEX_INITIALIZER,
                                .handshaker = {.loop = &gateway->thread.loop,
                                               .keyring = config->keyring,
                                               .log.logger = config->logger},
                                .seeds = seeds};
    if (!loop_thread_init(&gateway->thread, failure)) {
        resolver_destroy(seeds);
        free(gateway);
        return NULL;
    }
    if (config->keyring->count) gateway->handshaker.tls = link_tls_create(config->keyring);
    struct node_profile *profile = &gateway->profile;
    (void)snprintf(profile->name, NODE_NAME_BYTES, "%s", options->name ? options->name : "gateway");
    (void)snprintf(profile->zone, ZONE_NAME_BYTES, "%s", options->zone ? options->zone : "");
    return gateway;
}

void gateway_attach(struct gateway *gateway, struct worker *worker) {
    gateway->workers[worker->index] = data_links_create(worker, &gateway->handshaker);
}

void gateway_start(struct gateway *gateway, struct dataplane *dataplane) {
    gateway->dataplane = dataplane;
    resolver_start(gateway->seeds, on_resolved, gateway);
    gateway->subscription = subscription_open(
        &gateway->handshaker, gateway->seeds,
        &(struct subscription_host){on_answered, on_lost, count_traffic, gateway});
    loop_thread_start(&gateway->thread, "control");
}

static void close_handles(struct loop_thread *thread) {
    struct gateway *gateway = CONTAINER_OF(thread, struct gateway, thread);
    if (gateway->subscription) subscription_close(gateway->subscription);
    gateway->subscription = NULL;
}

void gateway_stop(struct gateway *gateway) {
    loop_thread_stop(&gateway->thread, close_handles);
    for (size_t i = 0; i < DATAPLANE_MAX_WORKERS; i++)
        if (gateway->workers[i]) data_links_stop(gateway->workers[i]);
}

void gateway_destroy(struct gateway *gateway) {
    for (size_t i = 0; i < DATAPLANE_MAX_WORKERS; i++)
        if (gateway->workers[i]) data_links_destroy(gateway->workers[i]);
    resolver_destroy(gateway->seeds);
    SSL_CTX_free(gateway->handshaker.tls);
    ring_drop(gateway->view.ring);
    free(gateway);
}
