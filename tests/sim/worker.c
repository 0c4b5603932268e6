#include "tests/sim/worker.h"

#include "tests/sim/history.h"
#include "tests/sim/later_release.h"
#include "tests/sim/tcp.h"
#include "tests/sim/tier.h"

/* In some worlds, large values in flight make memory short. */
enum { TIGHT_EVERY_SEEDS = 4, TIGHT_MEMORY_BYTES = 1 << 20 };

static bool is_memory_tight(const struct world *world) {
    return world->config.seed % TIGHT_EVERY_SEEDS == TIGHT_EVERY_SEEDS - 1;
}

struct slow_load {
    struct thread *thread;
    struct load *load; /* NULL once it is ready */
    struct slow_load *next;
};

static struct worker *worker_of(struct thread *thread) {
    return CONTAINER_OF(thread, struct worker, thread);
}

static struct thread *find_listener(struct process *process, const struct link_identity *identity) {
    return &process->workers[dataplane_for_link(process->dataplane, identity->number)].thread;
}

static void on_accepted(struct socket *socket) {
    struct thread *thread = socket->thread;
    socket->owner = link_accept(worker_of(thread)->data_worker, socket, &socket->identity,
                                process_now_ms(thread->process));
    if (!socket->owner) tcp_close(socket);
    thread_wake(thread);
}

static struct outbox *find_outbox(struct socket *socket) {
    return link_outbox(socket->owner);
}

static void on_received(struct socket *socket, const char *data, size_t size) {
    socket->peer->thread->process->node->data_bytes += size;
    buffer_append(link_inbox(socket->owner), data, size);
    link_receive(socket->owner, process_now_ms(socket->thread->process));
    thread_wake(socket->thread);
}

static void on_closed(struct socket *socket, enum socket_end end) {
    static const char *const ends[] = {"was reset", "was refused", "timed out"};
    struct process *process = socket->thread->process;
    TRACE(process->world, "n%u.%u link with address %u %s", process->node->index,
          worker_of(socket->thread)->index, socket->remote_address, ends[end]);
    link_closed(socket->owner, process_now_ms(process));
    thread_wake(socket->thread);
}

static const struct socket_handler link_handler = {find_listener, on_accepted, find_outbox,
                                                   on_received, on_closed};

static void wake(void *context) {
    thread_wake(context);
}

static void *dial(void *context, struct link *link, const struct address *to,
                  const struct link_identity *identity) {
    return tcp_dial(context, &link_handler, link, to, identity);
}

static void send_bytes(void *context, void *connection) {
    struct socket *socket = connection;
    CHECK(socket->open && socket->thread == context);
    if (socket->thread->process->node->features_level) later_release_interject(socket->owner);
    tcp_flush_soon(socket);
}

static void hang_up(void *context, void *connection) {
    struct socket *socket = connection;
    CHECK(socket->open && socket->thread == context);
    TRACE(socket->world, "n%u.%u hangs up on address %u", socket->thread->process->node->index,
          worker_of(context)->index, socket->remote_address);
    tcp_close(socket);
}

static void finish_load(void *subject) {
    struct slow_load *slow = subject;
    if (!slow->load || !thread_enter(slow->thread, finish_load, slow)) return;
    struct worker *worker = worker_of(slow->thread);
    dataplane_worker_loaded(worker->data_worker, slow->load);
    slow->load = NULL;
    thread_wake(slow->thread);
}

/* Some loads are ready at once, as a packed item's is. Others are made to take a while,
 * but not where memory is tight: a write with none to wait in is sent again, with all behind it. */
static bool start_load(void *context, struct load *load) {
    struct thread *thread = context;
    struct process *process = thread->process;
    struct world *world = process->world;
    if (!load_start(load, process->store, worker_of(thread)->index)) {
        pending_loads_add(&worker_of(thread)->loads, load, process_now_ms(process));
        return false;
    }
    if (!world->config.parks || is_memory_tight(world) || world_chance(world, 30)) return true;
    load->is_pending = true;
    struct slow_load *slow = world_alloc(world, 1, sizeof *slow);
    *slow = (struct slow_load){thread, load, process->slow_loads};
    process->slow_loads = slow;
    uint64_t took_ns = world->load_ns ? world->load_ns : world_between(world, 0, MS(3));
    world_post(world, world->now_ns + took_ns, finish_load, slow);
    return false;
}

uint32_t worker_key_number(const struct process *process, const struct key *key) {
    if (key->size) return history_key_number(key);
    for (uint32_t number = 0;; number++) {
        struct key known = history_key(process->world->history, number);
        if (known.vnode == key->vnode &&
            !((store_hash(process->store, known.data, known.size) ^ key->hash) & STUB_HASH_MASK))
            return number;
    }
}

static void note_eviction(void *context, const struct key *key) {
    const struct process *process = context;
    uint32_t number = worker_key_number(process, key);
    TRACE(process->world, "n%u evicts k%u", process->node->index, number);
    history_note_eviction(process->world->history, number);
}

static void note_report(void *context) {
    struct process *process = context;
    process->report_ready = true;
    thread_wake(&process->control);
}

static void take_turn(struct thread *thread) {
    struct worker *worker = worker_of(thread);
    struct process *process = thread->process;
    uint64_t now_ms = process_now_ms(process);
    if (worker->maintain_at_ms <= now_ms) {
        worker->maintain_at_ms = store_maintain(process->store, worker->index, now_ms);
        dataplane_worker_free_spares(worker->data_worker);
    }
    pending_loads_finish(&worker->loads, worker->data_worker, now_ms);
    uint64_t next_ms = dataplane_worker_turn(worker->data_worker, now_ms);
    dataplane_worker_send(worker->data_worker, UINT32_MAX);
    if (process->ring) {
        worker->cluster_id = process->ring->cluster_id;
        worker->epoch = process->ring->epoch;
    }
    next_ms = MIN_OF(next_ms, pending_loads_due_ms(&worker->loads));
    thread_wake_at(thread, MIN_OF(next_ms, worker->maintain_at_ms));
}

static struct store *create_store(struct process *process) {
    const struct world_config *world_config = &process->world->config;
    struct store_config config = {.memory_bytes = process->node->memory_bytes,
                                  .max_value_bytes = world_config->max_value_bytes,
                                  .vnodes = world_config->vnodes,
                                  .threads = process->worker_count,
                                  .persistent_share = 50,
                                  .persistent_ttl_s = 7 * 24 * 3600,
                                  .ttl_jitter = world_config->ttl_jitter,
                                  .compression =
                                      world_config->packs ? COMPRESSION_FORCED : COMPRESSION_OFF,
                                  .refuse_when_full = world_config->never_evicts,
                                  .disk = tier_open(process),
                                  .evicted = note_eviction,
                                  .evicted_context = process,
                                  .seed = random_next(&process->world->random),
                                  .first_token = process_wall_us(process),
                                  .logger = process_logger(process)};
    struct store *store = store_create(&config, process_now_ms(process));
    CHECK(store);
    return store;
}

uint32_t node_state_workers(const struct node *node) {
    return node->has_few_owners ? node->worker_count : owners_state_workers(node->worker_count);
}

void workers_start(struct process *process) {
    process->worker_count = process->node->worker_count;
    process->store = create_store(process);
    struct dataplane_config config = {
        .store = process->store,
        .memory_bytes = process->node->memory_bytes,
        .never_evicts = process->world->config.never_evicts,
        .count = process->worker_count,
        .stated_count = node_state_workers(process->node),
        .vnodes = process->world->config.vnodes,
        .max_value_bytes = process->world->config.max_value_bytes,
        .request_timeout_ms = process->world->config.request_timeout_ms,
        .clustered = !process->world->config.standalone,
        .has_lasting_vnodes = process->node->saves_items,
        .gateway_id = process->node->is_gateway ? random_next(&process->world->random) | 1 : 0,
        .zone_id = ring_zone_id(node_zone(process->node).text),
        .logger = process_logger(process),
        .report_ready = note_report,
        .context = process};
    process->dataplane = dataplane_create(&config, process_now_ms(process));
    if (is_memory_tight(process->world))
        dataplane_limit_memory(process->dataplane, TIGHT_MEMORY_BYTES);
    for (uint32_t i = 0; i < process->worker_count; i++) {
        struct worker *worker = &process->workers[i];
        worker->thread = (struct thread){.process = process, .turn = take_turn};
        worker->index = i;
        struct dataplane_worker_host host = {.wake = wake,
                                             .dial = dial,
                                             .send = send_bytes,
                                             .hang_up = hang_up,
                                             .load = start_load,
                                             .context = &worker->thread};
        worker->data_worker = dataplane_attach(process->dataplane, i, &host);
        thread_wake(&worker->thread);
    }
}

void workers_stop(struct process *process) {
    dataplane_destroy(process->dataplane);
    for (struct slow_load *slow = process->slow_loads; slow; slow = slow->next) {
        if (slow->load) load_finish(slow->load);
        slow->load = NULL;
    }
    for (uint32_t i = 0; i < process->worker_count; i++)
        pending_loads_free(&process->workers[i].loads);
    tier_close(process);
    store_destroy(process->store);
}
