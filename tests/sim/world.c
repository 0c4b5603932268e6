#include "tests/sim/world.h"

#include "base/hash.h"
#include "tests/sim/clients.h"
#include "tests/sim/history.h"
#include "tests/sim/network.h"
#include "tests/sim/process.h"
#include "tests/sim/rings.h"
#include "tests/sim/tap.h"
#include "tests/sim/tcp.h"

struct event {
    uint64_t at_ns, order;
    event_handler *handler;
    void *subject;
};

struct delay {
    uint64_t end_ns, duration_ns;
};

struct world_config world_defaults(uint64_t seed) {
    return (struct world_config){.seed = seed,
                                 .nodes = 3,
                                 .keys = 200,
                                 .vnodes = 32,
                                 .copies = 2,
                                 .max_value_bytes = 100000,
                                 .request_timeout_ms = REQUEST_TIMEOUT_MS,
                                 .memory_bytes = 64 << 20,
                                 .latency_ns = US(200),
                                 .window_bytes = 256 << 10};
}

struct zone_name node_zone(const struct node *node) {
    struct zone_name name = {""};
    if (node->zone) (void)snprintf(name.text, sizeof name.text, "z%u", node->zone);
    return name;
}

struct world *world_create(const struct world_config *config) {
    struct world *world = must_calloc(1, sizeof *world);
    world->config = *config;
    world->random.state = hash_bytes(&config->seed, sizeof config->seed, 0);
    world->nodes = world_alloc(world, world_count_machines(world), sizeof *world->nodes);
    for (uint32_t i = 0; i < world_count_machines(world); i++)
        world->nodes[i] = (struct node){.world = world,
                                        .index = i,
                                        .address = i,
                                        .name = i,
                                        .memory_bytes = config->memory_bytes,
                                        .worker_count = WORLD_MAX_WORKERS,
                                        .weight = 64,
                                        .is_gateway = i >= config->nodes,
                                        .powered = true};
    world->network = network_create(world);
    world->tcp = tcp_create(world);
    world->history = history_create(world);
    world->rings = rings_create(world);
    world->clients = clients_create(world);
    tap_attach(world);
    return world;
}

void world_destroy(struct world *world) {
    world->config.trace = NULL;
    for (uint32_t i = 0; i < world_count_machines(world); i++)
        process_end(&world->nodes[i], END_KILLED);
    FOR_EACH_NODE (node, world) {
        buffer_free(&node->disk);
        buffer_free(&node->disk_backup);
    }
    tap_attach(NULL);
    clients_destroy(world->clients);
    rings_destroy(world->rings);
    history_destroy(world->history);
    for (size_t i = 0; i < LIST_COUNT(void *, &world->allocations); i++)
        free(LIST_ITEMS(void *, &world->allocations)[i]);
    buffer_free(&world->allocations);
    buffer_free(&world->log);
    buffer_free(&world->events);
    buffer_free(&world->delays);
    free(world);
}

void *world_alloc(struct world *world, size_t count, size_t size) {
    void *memory = must_calloc(count, size);
    buffer_append(&world->allocations, (const void *)&memory, sizeof memory);
    return memory;
}

static bool comes_first(const struct event *a, const struct event *b) {
    return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

/* The events form a binary heap. */
void world_post(struct world *world, uint64_t at_ns, event_handler *handler, void *subject) {
    struct event event = {at_ns, world->posted_count++, handler, subject};
    size_t at = LIST_COUNT(struct event, &world->events);
    buffer_append(&world->events, &event, sizeof event);
    struct event *heap = LIST_ITEMS(struct event, &world->events);
    for (; at && comes_first(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static struct event take_first(struct buffer *events) {
    struct event *heap = LIST_ITEMS(struct event, events);
    struct event first = heap[0];
    events->end -= sizeof first;
    size_t count = LIST_COUNT(struct event, events);
    size_t at = 0;
    for (size_t child = 1; child < count; child = (2 * at) + 1) {
        if (child + 1 < count && comes_first(&heap[child + 1], &heap[child])) child++;
        if (!comes_first(&heap[child], &heap[count])) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = heap[count];
    return first;
}

bool world_step(struct world *world) {
    if (world_failed(world) || !buffer_size(&world->events)) return false;
    struct event event = take_first(&world->events);
    world->now_ns = MAX_OF(world->now_ns, event.at_ns);
    world->event_count++;
    world->fingerprint = (world->fingerprint * 31) + world->now_ns;
    event.handler(event.subject);
    return true;
}

void world_run(struct world *world, uint64_t duration_ns) {
    uint64_t end_ns = world->now_ns + duration_ns;
    while (buffer_size(&world->events) && LIST_ITEMS(struct event, &world->events)->at_ns <= end_ns)
        if (!world_step(world)) break;
    world->now_ns = MAX_OF(world->now_ns, end_ns);
}

void world_note_delay(struct world *world, uint64_t duration_ns) {
    struct delay delay = {world->now_ns + duration_ns, duration_ns};
    size_t count = LIST_COUNT(struct delay, &world->delays);
    const struct delay *delays = LIST_ITEMS(struct delay, &world->delays);
    if (count && delays[count - 1].end_ns == delay.end_ns) return; /* part of the same fault */
    buffer_append(&world->delays, &delay, sizeof delay);
    world->faults_end_ns = MAX_OF(world->faults_end_ns, delay.end_ns);
}

uint64_t world_delay_since(const struct world *world, uint64_t since_ns) {
    const struct delay *delays = LIST_ITEMS(struct delay, &world->delays);
    uint64_t total_ns = 0;
    for (size_t i = 0; i < LIST_COUNT(struct delay, &world->delays); i++)
        if (delays[i].end_ns + SECONDS(1) >= since_ns) total_ns += delays[i].duration_ns;
    return total_ns;
}

void world_mix(struct world *world, const void *data, size_t size) {
    world->fingerprint = (world->fingerprint * 31) + hash_bytes(data, size, 0);
}

void world_fail(struct world *world, const char *format, ...) {
    if (world_failed(world)) return;
    char reason[sizeof world->failure - 40];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    (void)snprintf(world->failure, sizeof world->failure, "%s (at %.6f)", reason,
                   (double)world->now_ns / 1e9);
    TRACE(world, "FAILED: %s", reason);
}

void world_print(struct world *world, const char *format, ...) {
    (void)fprintf(world->config.trace, "%10.6f ", (double)world->now_ns / 1e9);
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(world->config.trace, format, arguments);
    va_end(arguments);
    (void)fputc('\n', world->config.trace);
}
