#include "tests/sim/host.h"

#include "membership/swim.h"
#include "tests/sim/fixed_leases.h"
#include "tests/sim/later_release.h"
#include "tests/sim/network.h"
#include "tests/sim/rings.h"
#include "tests/sim/tcp.h"
#include "tests/sim/worker.h"

enum { MOST_SEEDS = 9, STREAM_BACKLOG_BYTES = 2 * AGENT_MESSAGE_BYTES };

/* Messages travel one way, each after its size. */
struct stream {
    struct outbox outbox;
    struct buffer inbox;
};

static const struct socket_handler stream_handler;

static struct stream *create_stream(struct process *process) {
    struct stream *stream = world_alloc(process->world, 1, sizeof *stream);
    buffer_append(&process->streams_ever, (const void *)&stream, sizeof(struct stream *));
    return stream;
}

static void empty_stream(struct stream *stream) {
    outbox_free(&stream->outbox);
    buffer_free(&stream->inbox);
}

static struct socket *stream_to(struct process *process, const struct address *to) {
    struct socket **socket = &process->streams[network_address_number(to)];
    if (!*socket)
        *socket = tcp_dial(&process->control, &stream_handler, create_stream(process), to,
                           &(struct link_identity){0});
    return *socket;
}

static struct thread *find_listener(struct process *process, const struct link_identity *identity) {
    (void)identity;
    return &process->control;
}

static void on_accepted(struct socket *socket) {
    socket->owner = create_stream(socket->thread->process);
}

static struct outbox *find_outbox(struct socket *socket) {
    return &((struct stream *)socket->owner)->outbox;
}

static void on_received(struct socket *socket, const char *data, size_t size) {
    struct process *process = socket->thread->process;
    struct buffer *inbox = &((struct stream *)socket->owner)->inbox;
    buffer_append(inbox, data, size);
    uint32_t message_size = 0;
    while (buffer_size(inbox) >= sizeof message_size) {
        memcpy(&message_size, buffer_data(inbox), sizeof message_size);
        if (buffer_size(inbox) < sizeof message_size + message_size) break;
        agent_receive_message(process->agent, buffer_data(inbox) + sizeof message_size,
                              message_size, process_now_ms(process));
        buffer_consume(inbox, sizeof message_size + message_size);
    }
    thread_wake(&process->control);
}

static void on_closed(struct socket *socket, enum socket_end end) {
    struct process *process = socket->thread->process;
    empty_stream(socket->owner);
    if (process->streams[socket->remote_address] != socket) return;
    process->streams[socket->remote_address] = NULL;
    struct address to = network_address(socket->remote_address);
    if (end == SOCKET_REFUSED) agent_stream_refused(process->agent, &to, process_now_ms(process));
    if (end == SOCKET_RESET) {
        agent_stream_reset(process->agent, &to, process_now_ms(process));
        stream_to(process, &to);
    }
    thread_wake(&process->control);
}

static const struct socket_handler stream_handler = {find_listener, on_accepted, find_outbox,
                                                     on_received, on_closed};

static void count_traffic(struct process *process, const void *data, size_t size) {
    process->node->control_bytes += size;
    process->node->control_sends++;
    world_mix(process->world, data, size);
}

struct mismatch {
    struct process *dialler;
    struct address peer;
};

static void fail_handshake(void *subject) {
    const struct mismatch *mismatch = subject;
    struct process *process = mismatch->dialler;
    if (thread_enter(&process->control, fail_handshake, subject))
        agent_note_obstacle(process->agent, &mismatch->peer, OBSTACLE_VERSION,
                            process_now_ms(process));
}

static void send_message(void *context, const struct address *to, const void *data, size_t size) {
    CHECK(size <= AGENT_MESSAGE_BYTES);
    count_traffic(context, data, size);
    struct process *process = context;
    const struct node *peer = network_find(process->world, network_address_number(to));
    if (peer && peer->process && peer->dialect != process->node->dialect) {
        struct mismatch *mismatch = world_alloc(process->world, 1, sizeof *mismatch);
        *mismatch = (struct mismatch){process, *to};
        world_post(process->world, process->world->now_ns + MS(1), fail_handshake, mismatch);
        return;
    }
    struct socket *socket = stream_to(process, to);
    struct outbox *outbox = find_outbox(socket);
    if (outbox_size(outbox) > STREAM_BACKLOG_BYTES) return;
    uint32_t message_size = (uint32_t)size;
    buffer_append(&outbox->bytes, &message_size, sizeof message_size);
    buffer_append(&outbox->bytes, data, size);
    tcp_flush(socket);
}

static void send_packet(void *context, const struct address *to, const void *data, size_t size) {
    struct process *process = context;
    count_traffic(process, data, size);
    if (!process->has_fixed_leases) {
        network_send(process->node, to, data, size);
        return;
    }
    struct buffer sent = {0};
    fixed_leases_send(&sent, data, size);
    network_send(process->node, to, buffer_data(&sent), buffer_size(&sent));
    buffer_free(&sent);
}

void host_receive_packet(struct process *process, const void *data, size_t size) {
    struct buffer read = {0};
    if (process->has_fixed_leases) {
        fixed_leases_receive(&read, data, size);
        data = buffer_data(&read);
        size = buffer_size(&read);
    }
    agent_receive_packet(process->agent, data, size, process_now_ms(process));
    buffer_free(&read);
    thread_wake(&process->control);
}

/* A save that was not confirmed may have replaced the file all the same. */
static void end_save(struct process *process, bool confirmed) {
    process->is_saving = false;
    if (!confirmed && world_chance(process->world, 50)) return;
    struct buffer old = process->node->disk;
    process->node->disk = process->saving;
    process->saving = old;
}

static void finish_save(void *subject) {
    struct process *process = subject;
    if (!thread_enter(&process->control, finish_save, process)) return;
    bool ok = process->world->now_ns >= process->node->disk_failing_until_ns;
    end_save(process, ok);
    agent_saved(process->agent, ok, process_now_ms(process));
    thread_wake(&process->control);
}

static void save(void *context, const void *data, size_t size) {
    struct process *process = context;
    struct world *world = process->world;
    CHECK(!process->is_saving);
    process->is_saving = true;
    buffer_clear(&process->saving);
    buffer_append(&process->saving, data, size);
    uint64_t most_ns = world->now_ns < process->node->disk_slow_until_ns ? MS(900) : MS(6);
    uint64_t start_ns = MAX_OF(world->now_ns, process->node->disk_hung_until_ns);
    world_post(world, start_ns + world_between(world, US(300), most_ns), finish_save, process);
}

static void publish_ring(void *context, struct ring *ring) {
    struct process *process = context;
    rings_check(process, ring);
    ring_drop(process->ring);
    process->ring = ring_hold(ring);
    if (process->dataplane) {
        dataplane_publish_ring(process->dataplane, ring, process_wall_us(process));
    } else {
        process->report_ready = true;
        thread_wake(&process->control);
    }
}

static void publish_lease(void *context, uint64_t until_ms) {
    struct process *process = context;
    if (process->lease_until_ms <= process_now_ms(process) && until_ms > process_now_ms(process))
        TRACE(process->world, "n%u gets a lease", process->node->index);
    process->lease_until_ms = until_ms;
    rings_check_lease(process);
    if (process->dataplane) dataplane_publish_lease(process->dataplane, until_ms);
}

static void repeat_report(void *subject) {
    struct process *process = subject;
    process->report_ready = true;
    thread_wake(&process->control);
}

/* Without workers, a ring is applied and its copies are filled as soon as it is published. */
static void report_without_workers(struct process *process) {
    const struct ring *ring = process->ring;
    struct buffer fills = {0};
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        if (placement->copies[0].member != ring->self) continue;
        for (uint32_t i = 1; i < placement->count; i++) {
            const struct ring_copy *copy = &placement->copies[i];
            struct fill_report fill = {placement->primary_term, copy->replica_epoch,
                                       (uint16_t)vnode, copy->member};
            if (!copy->in_sync) buffer_append(&fills, &fill, sizeof fill);
        }
    }
    struct data_report report = {.cluster_id = ring->cluster_id,
                                 .epoch = ring->epoch,
                                 .fills = LIST_ITEMS(struct fill_report, &fills),
                                 .fill_count = LIST_COUNT(struct fill_report, &fills)};
    agent_report_data(process->agent, &report, process_now_ms(process));
    if (report.fill_count)
        world_post(process->world, process->world->now_ns + MS(500), repeat_report, process);
    buffer_free(&fills);
}

static void report_from_workers(struct process *process) {
    struct data_report report = dataplane_take_report(process->dataplane);
    TRACE(process->world, "n%u reports epoch %u, %zu fills, %zu stalls", process->node->index,
          report.epoch, report.fill_count, report.stalled_count);
    process->node->stalls_reported += report.stalled_count;
    agent_report_data(process->agent, &report, process_now_ms(process));
}

/* The --join name resolves to the first few machines that are meant to run. */
static void resolve_seeds(struct process *process) {
    struct address seeds[MOST_SEEDS];
    size_t count = 0;
    FOR_EACH_NODE (node, process->world)
        if (node->deployed && node->join_list == process->node->join_list && count < MOST_SEEDS)
            seeds[count++] = network_address(node->address);
    agent_set_seeds(process->agent, seeds, count, true);
}

static void report_memory(const struct process *process) {
    struct store_stats stats;
    store_read_stats(process->store, process_now_ms(process), &stats);
    agent_report_memory(process->agent,
                        (struct memory_use){stats.allocated_bytes, process->node->memory_bytes,
                                            process->world->config.never_evicts});
}

static void take_turn(struct thread *thread) {
    struct process *process = thread->process;
    if (process->seeds_changed) resolve_seeds(process);
    process->seeds_changed = false;
    if (process->store) report_memory(process);
    if (process->report_ready) {
        process->report_ready = false;
        (process->dataplane ? report_from_workers : report_without_workers)(process);
    }
    thread_wake_at(thread, agent_tick(process->agent, process_now_ms(process)));
    const char *error = agent_fatal_error(process->agent);
    struct logger logger = process_logger(process);
    if (error) log_line(&logger, LOG_LEVEL_ERROR, "%s", error);
    if (error && !process->node->may_be_refused)
        world_fail(process->world, "fatal error: n%u: %s", process->node->index, error);
    if (error || agent_has_left(process->agent)) process_end(process->node, END_EXITED);
}

static void name_node(const struct node *node, char name[NODE_NAME_BYTES]) {
    (void)snprintf(name, NODE_NAME_BYTES, "n%u", node->name);
}

struct node *host_find_node(struct world *world, const struct node_status *status) {
    unsigned long index = strtoul(status->profile.name + 1, NULL, 10);
    CHECK(index < world->config.nodes);
    return &world->nodes[index];
}

static struct agent_config configure(struct process *process) {
    struct world *world = process->world;
    const struct node *node = process->node;
    struct agent_config config = {
        .profile = {.weight = node->weight,
                    .workers = (uint16_t)node_state_workers(node),
                    .absent_workers = (uint8_t)(node_state_workers(node) - node->worker_count),
                    .client_port = 11211,
                    .saves_items = node->saves_items},
        .settings = {.vnodes = world->config.vnodes,
                     .copies = world->config.copies,
                     .max_value_bytes = world->config.max_value_bytes},
        .address = network_address(node->address),
        .expect = node->expect,
        .rebuild_delay_ms = world->config.rebuild_delay_ms,
        .logger = process_logger(process)};
    name_node(node, config.profile.name);
    config.profile.features.level = node->features_level;
    if (node->features_level)
        (void)snprintf(config.profile.features.newest, FEATURE_NAME_BYTES, "made-up-%u",
                       node->features_level);
    (void)snprintf(config.profile.version, VERSION_BYTES, "1.%u", node->features_level);
    (void)snprintf(config.profile.zone, ZONE_NAME_BYTES, "%s", node_zone(node).text);
    for (size_t i = 0; i < COUNT_OF(config.entropy); i++)
        config.entropy[i] = random_next(&world->random);
    return config;
}

static void renew_seeds(struct world *world) {
    FOR_EACH_NODE (node, world)
        if (node->process) node->process->seeds_changed = true;
}

typedef void sender(void *context, const struct address *to, const void *data, size_t size);

/* A later release adds keys to every map, and now and then sends a kind that no other knows. */
static void send_as_later_release(struct process *process, sender *send, size_t most_bytes,
                                  const struct address *to, const void *data, size_t size) {
    struct buffer grown = {0};
    later_release_grow(&grown, data, size);
    if (buffer_size(&grown) <= most_bytes)
        send(process, to, buffer_data(&grown), buffer_size(&grown));
    else
        send(process, to, data, size);
    if (world_chance(process->world, 5)) {
        later_release_invent(&grown, data, size, world_chance(process->world, 50));
        if (buffer_size(&grown) <= most_bytes)
            send(process, to, buffer_data(&grown), buffer_size(&grown));
    }
    buffer_free(&grown);
}

static void send_later_packet(void *context, const struct address *to, const void *data,
                              size_t size) {
    send_as_later_release(context, send_packet, SWIM_PACKET_BYTES, to, data, size);
}

static void send_later_message(void *context, const struct address *to, const void *data,
                               size_t size) {
    send_as_later_release(context, send_message, SWIM_MESSAGE_BYTES, to, data, size);
}

void host_start(struct process *process) {
    struct world *world = process->world;
    process->control = (struct thread){.process = process, .turn = take_turn};
    process->streams =
        (struct socket **)world_alloc(world, network_address_count(world), sizeof(struct socket *));
    struct agent_config config = configure(process);
    process->has_fixed_leases = process->node->has_fixed_leases;
    bool is_later = process->node->features_level > 0;
    struct agent_host host = {.send_packet = is_later ? send_later_packet : send_packet,
                              .send_message = is_later ? send_later_message : send_message,
                              .save = save,
                              .publish_ring = publish_ring,
                              .publish_lease = publish_lease,
                              .context = process};
    const struct buffer *disk = &process->node->disk;
    const char *error = NULL;
    process->agent = agent_create(&config, &host, buffer_data(disk), buffer_size(disk),
                                  process_now_ms(process), &error);
    if (!process->agent) (void)fprintf(stderr, "the agent refuses its own state: %s\n", error);
    CHECK(process->agent);
    renew_seeds(world);
    thread_wake(&process->control);
}

void host_follow_move(struct node *node) {
    struct address address = network_address(node->address);
    TRACE(node->world, "n%u MOVES to address %u", node->index, node->address);
    agent_set_address(node->process->agent, &address, process_now_ms(node->process));
    thread_wake(&node->process->control);
    renew_seeds(node->world);
}

void host_stop(struct process *process) {
    if (process->is_saving) end_save(process, false);
    agent_destroy(process->agent);
    ring_drop(process->ring);
    for (size_t i = 0; i < LIST_COUNT(struct stream *, &process->streams_ever); i++)
        empty_stream(LIST_ITEMS(struct stream *, &process->streams_ever)[i]);
    buffer_free(&process->streams_ever);
    buffer_free(&process->saving);
}

const char *host_give_command(struct node *via, enum admin_command_kind kind,
                              const struct node *about, uint32_t number) {
    static const char *const kinds[] = {"drain",   "undrain",         "remove",        "set copies",
                                        "recover", "set value limit", "finish upgrade"};
    struct process *process = via->process;
    struct admin_command order = {.kind = kind, .number = number};
    if (about) name_node(about, order.node);
    const char *refusal = agent_give_command(process->agent, &order, process_now_ms(process));
    TRACE(via->world, "n%u IS ORDERED: %s %s %u: %s", via->index, kinds[kind], order.node, number,
          refusal ? refusal : "taken");
    thread_wake(&process->control);
    return refusal;
}

struct cluster_status *host_read_status(const struct node *node) {
    return agent_read_status(node->process->agent, process_now_ms(node->process));
}

uint64_t host_node_id(const struct node *node) {
    struct cluster_status *status = host_read_status(node);
    uint64_t node_id = 0;
    for (uint32_t i = 0; i < status->node_count; i++)
        if (status->nodes[i].is_self) node_id = status->nodes[i].node_id;
    free(status);
    return node_id;
}

struct cluster_status host_read_summary(const struct node *node) {
    struct cluster_status *status = host_read_status(node);
    struct cluster_status summary = *status;
    free(status);
    return summary;
}

bool host_is_ready(const struct node *node) {
    return host_read_summary(node).ready;
}
