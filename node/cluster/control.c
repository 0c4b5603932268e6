#include "node/cluster/control.h"

#include "node/system/heap.h"

enum {
    STATUS_MS = 50,
    MEMORY_REPORT_MS = 100,
    LINGER_MS = 100, /* after a hand-over, so that the last words leave and replies come back */
    OVERSLEPT_MS = 200,
    TRIM_AFTER_MS = 1000, /* from the last ring; each epoch leaves whole maps behind as free heap */
};

_Static_assert((int)AGENT_MESSAGE_BYTES <= FRAME_BYTES && (int)CLUSTER_REPLY_BYTES <= FRAME_BYTES &&
                   (int)CLUSTER_REQUEST_BYTES <= PORT_QUESTION_BYTES,
               "each fits a frame");

/* --- From the agent --- */

static void send_packet(void *context, const struct address *to, const void *data, size_t size) {
    const struct cluster *cluster = context;
    if (cluster->packets) packets_send(cluster->packets, to, data, size);
}

static void send_message(void *context, const struct address *to, const void *data, size_t size) {
    const struct cluster *cluster = context;
    (void)control_conns_send(cluster->control_conns, to,
                             &(struct control_frame){FRAME_MESSAGE, 0, data, size});
}

static void save(void *context, const void *data, size_t size) {
    struct cluster *cluster = context;
    saver_save(cluster->saver, data, size);
}

static void publish_ring(void *context, struct ring *ring) {
    struct cluster *cluster = context;
    dataplane_publish_ring(cluster->dataplane, ring, clock_wall_us());
    ring_feed_publish_ring(cluster->feed, ring);
    struct ring *old = cluster->ring;
    pthread_mutex_lock(&cluster->view_lock);
    cluster->ring = ring_hold(ring);
    pthread_mutex_unlock(&cluster->view_lock);
    ring_drop(old);
    cluster->next_status_ms = 0;
    cluster->trim_ms = clock_now_ms() + TRIM_AFTER_MS;
}

static void publish_lease(void *context, uint64_t until_ms) {
    const struct cluster *cluster = context;
    dataplane_publish_lease(cluster->dataplane, until_ms);
}

struct agent_host control_agent_host(struct cluster *cluster) {
    return (struct agent_host){.send_packet = send_packet,
                               .send_message = send_message,
                               .save = save,
                               .publish_ring = publish_ring,
                               .publish_lease = publish_lease,
                               .context = cluster};
}

/* --- From the network and the disk --- */

static void on_packet(void *context, const void *data, size_t size) {
    const struct cluster *cluster = context;
    agent_receive_packet(cluster->agent, data, size, clock_now_ms());
}

static void on_message(void *context, const void *data, size_t size) {
    const struct cluster *cluster = context;
    agent_receive_message(cluster->agent, data, size, clock_now_ms());
}

static void on_question(void *context, struct asker asker, const void *data, size_t size) {
    struct cluster *cluster = context;
    struct cluster_call *call = must_calloc(1, sizeof *call);
    *call = (struct cluster_call){.cluster = cluster, .asker = asker};
    cluster->config.asked(cluster->config.context, call, cluster->agent, data, size);
}

void control_admit(void *cluster, struct conn_socket socket, const struct link_purpose *purpose) {
    port_admit(((struct cluster *)cluster)->port, socket, purpose);
}

static void on_other_link(void *context, struct conn_socket socket,
                          const struct link_purpose *purpose) {
    const struct cluster *cluster = context;
    if (purpose->kind == LINK_RING) {
        ring_feed_adopt(cluster->feed, socket);
        return;
    }
    uint32_t worker = dataplane_for_link(cluster->dataplane, purpose->identity.number);
    data_links_adopt(cluster->workers[worker], socket, purpose);
}

static void on_answer(void *context, const struct address *from,
                      const struct control_frame *frame) {
    struct cluster *cluster = context;
    queries_receive(&cluster->queries, from, frame);
}

static void on_conn_lost(void *context, const struct address *to, enum control_conn_loss loss) {
    struct cluster *cluster = context;
    queries_lose(&cluster->queries, to);
    if (loss == CONTROL_CONN_RESET) agent_stream_reset(cluster->agent, to, clock_now_ms());
    if (loss == CONTROL_CONN_REFUSED) agent_stream_refused(cluster->agent, to, clock_now_ms());
}

static void on_mismatch(void *context, const struct address *peer, enum mismatch mismatch) {
    const struct cluster *cluster = context;
    enum obstacle obstacle = mismatch == MISMATCH_VERSION ? OBSTACLE_VERSION : OBSTACLE_KEY;
    address_array blamed = {0};
    mismatch_blame(peer, cluster->status, &cluster->seeds, &blamed);
    ARRAY_FOR_EACH (address, &blamed)
        agent_note_obstacle(cluster->agent, address, obstacle, clock_now_ms());
    array_free(&blamed);
}

static void on_save_ended(void *context) {
    struct cluster *cluster = context;
    control_queue_post(&cluster->queue, NULL);
}

/* --- From the locator --- */

static void list_members(void *context, address_array *addresses) {
    const struct cluster_status *status = ((const struct cluster *)context)->status;
    for (const struct node_status *node = status->nodes; node < status->nodes + status->node_count;
         node++)
        if (!node->is_self && node->state != NODE_DOWN && node->address.port)
            array_push(addresses, node->address);
}

static void start_listening(struct cluster *cluster) {
    if (!cluster->binding.bound.port) return;
    cluster->packets =
        packets_open(&cluster->loop, &(struct packets_config){.fd = cluster->binding.udp_fd,
                                                              .keyring = cluster->config.keyring,
                                                              .log = &cluster->handshaker.log,
                                                              .received = on_packet,
                                                              .context = cluster});
    greeter_listen(cluster->greeter, cluster->binding.tcp_fd);
}

static void stop_listening(struct cluster *cluster) {
    if (cluster->packets) packets_close(cluster->packets);
    cluster->packets = NULL;
    greeter_listen(cluster->greeter, -1);
    binding_close(&cluster->binding);
}

/* The old sockets close first, since a wildcard clashes with any other address. */
static bool move_port(struct cluster *cluster, const struct address *to) {
    if (!binding_is_allowed(to, cluster->config.keyring->count > 0, &cluster->fatal)) return false;
    struct address from = cluster->binding.bound;
    struct failure failure;
    stop_listening(cluster);
    bool moved = binding_open(&cluster->binding, to, &failure);
    if (!moved && log_is_due(&cluster->next_bind_log_ms, clock_now_ms()))
        log_line(&cluster->config.logger, LOG_LEVEL_ERROR, "%s; will keep trying", failure.text);
    if (!moved && from.port) (void)binding_open(&cluster->binding, &from, &failure);
    start_listening(cluster);
    return moved;
}

static void take_seeds(struct cluster *cluster, const struct location *location) {
    const struct address *addresses = location->seeds;
    size_t count = location->seed_count;
    array_clear(&cluster->seeds);
    for (size_t i = 0; i < count; i++)
        if (binding_can_reach(&cluster->binding, &addresses[i]))
            array_push(&cluster->seeds, addresses[i]);
    size_t usable = array_count(&cluster->seeds);
    if (count && !usable && !cluster->warned_of_seeds) {
        cluster->warned_of_seeds = true;
        log_line(&cluster->config.logger, LOG_LEVEL_WARNING,
                 "the peer port listens on %s, from where no --join address (such as %s) can be "
                 "reached; see -l and --advertise",
                 address_format(&cluster->binding.bound).text, address_format(addresses).text);
    }
    agent_set_seeds(cluster->agent, array_data(&cluster->seeds), usable, location->all_tried);
}

static void on_located(void *context, const struct location *location) {
    struct cluster *cluster = context;
    const struct own_address *own = &location->own;
    bool must_move = !address_equal(&own->bound, &cluster->binding.bound);
    bool is_in_place = !must_move || move_port(cluster, &own->bound);
    if (is_in_place && !address_equal(&own->advertised, &cluster->advertised)) {
        cluster->advertised = own->advertised;
        log_line(&cluster->config.logger, LOG_LEVEL_INFO, "peers reach this node at %s from now on",
                 address_format(&own->advertised).text);
        control_conns_hang_up(
            cluster->control_conns); /* their own end may be an address that has gone */
        agent_set_address(cluster->agent, &own->advertised, clock_now_ms());
    }
    if (must_move || location->seeds_are_new) take_seeds(cluster, location);
}

/* --- Each turn of the loop --- */

static void take_news(struct cluster *cluster) {
    bool saved = false;
    if (saver_take_result(cluster->saver, &saved))
        agent_saved(cluster->agent, saved, clock_now_ms());
    if (atomic_exchange(&cluster->report_waiting, false)) {
        struct data_report report = dataplane_take_report(cluster->dataplane);
        agent_report_data(cluster->agent, &report, clock_now_ms());
    }
    if (atomic_exchange(&cluster->leave_wanted, false)) agent_leave(cluster->agent, clock_now_ms());
}

/* Returns when to call again. */
static uint64_t report_memory(struct cluster *cluster, uint64_t now_ms) {
    if (now_ms < cluster->next_memory_report_ms) return cluster->next_memory_report_ms;
    const struct options *options = cluster->config.options;
    struct store_stats stats;
    store_read_stats(cluster->store, now_ms, &stats);
    uint64_t item_bytes = 0;
    for (size_t i = 0; i < POOL_COUNT; i++) item_bytes += stats.pools[i].bytes;
    uint64_t used_bytes = cluster_used_bytes(item_bytes, stats.index_bytes, stats.allocated_bytes);
    uint64_t limit_bytes = options->memory_bytes + stats.disk.usable_bytes;
    agent_report_memory(cluster->agent,
                        (struct memory_use){used_bytes + stats.disk.live_bytes, limit_bytes,
                                            options->refuse_when_full});
    return cluster->next_memory_report_ms = now_ms + MEMORY_REPORT_MS;
}

/* Returns when to call again. */
static uint64_t refresh_status(struct cluster *cluster, uint64_t now_ms) {
    if (now_ms < cluster->next_status_ms) return cluster->next_status_ms;
    cluster->next_status_ms = now_ms + STATUS_MS;
    struct cluster_status *old = cluster->status;
    struct cluster_status *status = agent_read_status(cluster->agent, now_ms);
    pthread_mutex_lock(&cluster->view_lock);
    cluster->status = status;
    pthread_mutex_unlock(&cluster->view_lock);
    ring_feed_publish_status(cluster->feed, status);
    ring_feed_publish_lease(cluster->feed, status->in_touch_until_ms);
    if (status->state != old->state)
        locator_set_settled(cluster->locator, status->state == CLUSTER_OK);
    free(old);
    return UINT64_MAX;
}

/* Returns when to call again. */
static uint64_t check_for_end(struct cluster *cluster, uint64_t now_ms) {
    if (cluster->ended) return UINT64_MAX;
    const char *error =
        *cluster->fatal.text ? cluster->fatal.text : agent_fatal_error(cluster->agent);
    if (!cluster->end_ms && agent_has_left(cluster->agent)) cluster->end_ms = now_ms + LINGER_MS;
    if (!error && !cluster->end_ms) return UINT64_MAX;
    if (!error && now_ms < cluster->end_ms) return cluster->end_ms;
    cluster->ended = true;
    cluster->config.ended(cluster->config.context, error);
    return UINT64_MAX;
}

static void on_alarm(uv_timer_t *alarm) {
    (void)alarm; /* the turn that it causes does the work */
}

/* Returns when to turn again. */
static uint64_t turn(struct cluster *cluster) {
    take_news(cluster);
    uint64_t now_ms = clock_now_ms();
    if (cluster->trim_ms && now_ms >= cluster->trim_ms) {
        cluster->trim_ms = 0;
        heap_trim();
        now_ms = clock_now_ms();
    }
    uint64_t memory_ms = report_memory(cluster, now_ms);
    uint64_t agent_ms = agent_tick(cluster->agent, now_ms);
    uint64_t status_ms = refresh_status(cluster, now_ms);
    uint64_t end_ms = check_for_end(cluster, now_ms);
    return MIN_OF(MIN_OF(memory_ms, agent_ms), MIN_OF(status_ms, end_ms));
}

static void shut_down(struct cluster *cluster) {
    control_queue_close(&cluster->queue);
    queries_end_all(&cluster->queries);
    locator_stop(cluster->locator);
    stop_listening(cluster);
    port_close(cluster->port);
    control_conns_destroy(cluster->control_conns);
    uv_close((uv_handle_t *)&cluster->before_wait, NULL);
    uv_close((uv_handle_t *)&cluster->alarm, NULL);
}

static void before_wait(uv_prepare_t *prepare) {
    struct cluster *cluster = CONTAINER_OF(prepare, struct cluster, before_wait);
    if (cluster->stop_wanted) {
        shut_down(cluster);
        return;
    }
    /* After a pause, what peers sent meanwhile is read before anyone is judged silent. */
    uint64_t now_ms = clock_now_ms();
    bool overslept = cluster->due_ms && now_ms - MIN_OF(now_ms, cluster->due_ms) > OVERSLEPT_MS;
    cluster->due_ms = overslept ? 0 : turn(cluster);
    now_ms = clock_now_ms();
    uv_update_time(&cluster->loop);
    uv_timer_start(&cluster->alarm, on_alarm, cluster->due_ms - MIN_OF(now_ms, cluster->due_ms), 0);
}

void *control_run(void *argument) {
    struct cluster *cluster = argument;
    uv_loop_t *loop = &cluster->loop;
    uv_update_time(loop);
    cluster->saver = saver_create(cluster->dir, cluster->config.logger, on_save_ended, cluster);
    cluster->dir = NULL;
    cluster->handshaker.log.seen = on_mismatch;
    cluster->handshaker.log.context = cluster;
    cluster->port =
        port_open(loop, &(struct port_host){on_message, on_question, on_other_link, cluster});
    cluster->control_conns = control_conns_create(
        &cluster->handshaker, &(struct control_conns_host){on_answer, on_conn_lost, cluster});
    cluster->queries = (struct queries){.loop = loop, .control_conns = cluster->control_conns};
    start_listening(cluster);
    locator_start(cluster->locator, loop,
                  &(struct locator_host){list_members, on_located, cluster});
    uv_timer_init(loop, &cluster->alarm);
    uv_prepare_init(loop, &cluster->before_wait);
    uv_prepare_start(&cluster->before_wait, before_wait);
    uv_run(loop, UV_RUN_DEFAULT);
    saver_destroy(cluster->saver);
    return NULL;
}
