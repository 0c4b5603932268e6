#include "tests/sim/scene.h"

static struct world *staged;
static FILE *trace;

void scene_read_arguments(int count, char **arguments) {
    if (count < 2) return;
    cmocka_set_test_filter(arguments[1]);
    trace = stdout;
}

int scene_tear_down(void **state) {
    (void)state;
    if (!staged) return 0;
    bool failed = world_failed(staged);
    if (failed) print_error("%s\n", staged->failure);
    world_destroy(staged);
    staged = NULL;
    return failed;
}

struct world *scene_create(const struct world_config *config) {
    assert_int_equal(scene_tear_down(NULL), 0);
    staged = world_create(config);
    staged->config.trace = trace;
    return staged;
}

struct world *scene_found(uint64_t seed, uint32_t nodes, uint32_t copies) {
    struct world_config config = world_defaults(seed);
    config.nodes = nodes + 1;
    config.copies = copies;
    struct world *world = scene_create(&config);
    cluster_found(world, nodes);
    scene_check(world);
    return world;
}

void scene_check(const struct world *world) {
    assert_false(world_failed(world));
}

void scene_heal(struct world *world) {
    cluster_heal(world);
    scene_check(world);
}

const struct call *scene_send(struct node *via, uint32_t key, struct request request) {
    struct pipeline *pipeline = pipeline_open(via, 1);
    const struct call *call = pipeline_add(pipeline, key, request);
    pipeline_send(pipeline);
    return call;
}

static const struct call *call_and_wait(struct node *via, uint32_t key, struct request request) {
    const struct call *call = scene_send(via, key, request);
    pipeline_await(call->pipeline);
    scene_check(via->world);
    assert_int_equal(call->pipeline->answered, 1);
    return call;
}

const struct result *scene_call(struct node *via, uint32_t key, struct request request) {
    return &call_and_wait(via, key, request)->result;
}

uint32_t scene_set(struct node *via, uint32_t key, uint32_t size, int32_t ttl_s) {
    const struct call *call =
        call_and_wait(via, key, (struct request){.op = OP_SET, .value_size = size, .ttl_s = ttl_s});
    assert_int_equal(call->result.status, STATUS_OK);
    return call->request.flags;
}

uint32_t scene_get(struct node *via, uint32_t key) {
    return scene_call(via, key, (struct request){.op = OP_GET, .options = REQUEST_VALUE})->flags;
}

void scene_set_all(struct node *via) {
    for (uint32_t key = 0; key < via->world->config.keys; key++)
        scene_set(via, key, 40, TTL_FOREVER);
}

uint32_t scene_count_hits(struct node *via) {
    uint32_t hits = 0;
    for (uint32_t key = 0; key < via->world->config.keys; key++) hits += scene_get(via, key) != 0;
    return hits;
}

uint32_t scene_key_led_by(const struct node *node) {
    uint32_t key = 0;
    while (cluster_holder(node, key, 0) != node) key++;
    return key;
}

uint32_t scene_key_apart_from(const struct node *node) {
    uint32_t key = 0;
    while (cluster_holder(node, key, 0) == node || cluster_holder(node, key, 1) == node) key++;
    return key;
}

struct node *scene_stranger_to(struct world *world, uint32_t key) {
    uint32_t vnode = history_key(world->history, key).vnode;
    FOR_EACH_NODE (node, world) {
        const struct ring *ring = node->process ? node->process->ring : NULL;
        if (ring && !placement_find(&ring->current[vnode], ring->self)) return node;
    }
    fail_msg("every node holds k%u", key);
    return NULL;
}

struct node *scene_other_than(const struct node *node) {
    return scene_third(node, node);
}

struct node *scene_third(const struct node *first, const struct node *second) {
    FOR_EACH_NODE (node, first->world)
        if (node != first && node != second && node->process) return node;
    fail_msg("no other node runs");
    return NULL;
}

void scene_evict(struct node *node, uint32_t key) {
    struct store *store = node->process->store;
    struct record drop = {.kind = RECORD_DROP, .key = history_key(node->world->history, key)};
    drop.key.hash = store_hash(store, drop.key.data, drop.key.size);
    node->world->running = &node->process->workers[0].thread;
    history_note_eviction(node->world->history, key);
    store_lock(store, drop.key.vnode);
    store_apply(store, &drop, process_now_ms(node->process));
    store_unlock(store, drop.key.vnode);
}

struct node_status scene_status_of(const struct node *viewer, const struct node *node) {
    struct cluster_status *status = host_read_status(viewer);
    struct node_status found = {0};
    for (uint32_t i = 0; i < status->node_count; i++)
        if (host_find_node(node->world, &status->nodes[i]) == node) found = status->nodes[i];
    free(status);
    return found;
}

enum cluster_state scene_state(const struct node *viewer) {
    return host_read_summary(viewer).state;
}

uint32_t scene_count_log_entries(const struct node *node) {
    return host_read_summary(node).log_entries;
}

uint32_t scene_epoch(const struct node *node) {
    return node->process->ring ? node->process->ring->epoch : 0;
}

bool scene_has_settled(const struct node *node, uint32_t epoch) {
    const struct ring *ring = node->process->ring;
    return ring && ring->epoch >= epoch + (ring->previous != ring->current);
}

bool scene_has_lease(const struct node *node) {
    return node->process->lease_until_ms > process_now_ms(node->process);
}

bool scene_logged(const struct world *world, const char *text) {
    return buffer_size(&world->log) &&
           memmem(buffer_data(&world->log), buffer_size(&world->log), text, strlen(text));
}
