#include "tests/sim/workload.h"

#include "tests/sim/history.h"
#include "tests/sim/rings.h"

enum { MOST_BATCHES_A_NODE = 12, BATCHES_A_KEY = 6 };

static uint32_t pick_key(const struct workload *workload, bool to_write) {
    struct world *world = workload->world;
    if (!to_write && world_chance(world, 25))
        return world_below(world, MIN_OF(workload->first_hot_key + 1, world->config.keys));
    return (workload->first_hot_key + world_below(world, workload->hot_keys)) % world->config.keys;
}

static int32_t pick_ttl(const struct workload *workload) {
    static const int32_t ttls_s[] = {1, 1, 2, 3, 5, 10, 30, 100, 3600, 1000000, TTL_EXPIRED};
    struct world *world = workload->world;
    if (!world_chance(world, workload->ttl_percent)) return TTL_FOREVER;
    return ttls_s[world_below(world, COUNT_OF(ttls_s))];
}

static uint32_t pick_size(const struct workload *workload) {
    struct world *world = workload->world;
    if (world->stores_little || !world_chance(world, workload->large_percent))
        return world_below(world, 120);
    return world_below(world, world_chance(world, 50) ? 9000 : world->config.max_value_bytes + 1);
}

static struct request make_store(const struct workload *workload, enum op op) {
    struct request request = {.op = (uint8_t)op, .value_size = pick_size(workload)};
    if (op != OP_APPEND && op != OP_PREPEND) request.ttl_s = pick_ttl(workload);
    if (world_chance(workload->world, 25)) {
        request.value = "1000";
        request.value_size = 1 + world_below(workload->world, 4);
    }
    return request;
}

static void add_options(struct workload *workload, uint32_t key, struct request *request,
                        unsigned allowed) {
    struct world *world = workload->world;
    uint64_t bits = random_next(&world->random);
    request->options |= (uint16_t)(allowed & bits & (bits >> 16));
    if (request->options & REQUEST_TOUCH) request->ttl_s = pick_ttl(workload);
    if (request->options & REQUEST_RECACHE) request->recache_s = 20;
    if (request->options & REQUEST_VIVIFY) request->vivify_ttl_s = pick_ttl(workload);
    if (request->options & REQUEST_NEW_TOKEN) request->new_token = ++workload->chosen_tokens;
    if (request->options & REQUEST_COMPARE)
        request->token = history_recall_token(world->history, key, world_chance(world, 25));
}

static struct request make_fancy(struct workload *workload, uint32_t key, bool to_write) {
    static const uint8_t writes[] = {OP_SET,     OP_SET,    OP_ADD,  OP_ADD,  OP_REPLACE, OP_APPEND,
                                     OP_PREPEND, OP_DELETE, OP_INCR, OP_INCR, OP_DECR,    OP_GET};
    static const uint8_t reads[] = {OP_GET, OP_GET, OP_GET, OP_GET, OP_INSPECT, OP_NONE};
    struct world *world = workload->world;
    uint8_t op = to_write ? writes[world_below(world, COUNT_OF(writes))]
                          : reads[world_below(world, COUNT_OF(reads))];
    struct request request = {.op = op};
    unsigned allowed = REQUEST_COMPARE | (world_chance(world, 20) ? REQUEST_NEW_TOKEN : 0);
    if (op == OP_INSPECT || op == OP_NONE) return request;
    if (op == OP_GET) {
        request.options = to_write ? REQUEST_TOUCH : REQUEST_CLAIM;
        if (world_chance(world, 80)) request.options |= REQUEST_VALUE;
        if (!to_write) allowed |= REQUEST_VIVIFY | REQUEST_RECACHE | REQUEST_NO_BUMP;
    } else if (op == OP_INCR || op == OP_DECR) {
        request.delta = 1 + world_below(world, 9);
        allowed |= REQUEST_VIVIFY | REQUEST_TOUCH;
    } else if (op == OP_DELETE && world_chance(world, 25)) {
        return (struct request){.op = op, .options = REQUEST_TOMBSTONE, .ttl_s = 2};
    } else if (op == OP_DELETE) {
        request.options = world_chance(world, 50) ? REQUEST_INVALIDATE : 0;
        allowed |= request.options ? REQUEST_TOUCH : REQUEST_EMPTY;
    } else {
        request = make_store(workload, op);
        if (op == OP_SET) request.options = REQUEST_COMPARE;
        if (op == OP_SET) allowed |= REQUEST_INVALIDATE;
        if (op == OP_ADD) allowed = 0;
        if (op == OP_APPEND || op == OP_PREPEND) allowed |= REQUEST_VIVIFY;
    }
    add_options(workload, key, &request, allowed);
    return request;
}

static void add_request(struct workload *workload, struct pipeline *pipeline, bool fancy) {
    struct world *world = workload->world;
    bool to_write = world_chance(world, workload->write_percent);
    uint32_t key = pick_key(workload, to_write || fancy);
    struct request request = {.op = OP_GET, .options = REQUEST_VALUE};
    if (fancy)
        request = make_fancy(workload, key, to_write);
    else if (to_write && world_chance(world, workload->delete_percent))
        request = (struct request){.op = OP_DELETE};
    else if (to_write)
        request = make_store(workload, OP_SET);
    pipeline_add(pipeline, key, request);
}

static void send_pipeline(void *subject) {
    struct workload *workload = subject;
    struct world *world = workload->world;
    struct node *node = &world->nodes[world_below(world, world_count_machines(world))];
    if (!node->process || clients_count_waiting(world->clients, node) >= MOST_BATCHES_A_NODE)
        return;
    if (++workload->batch_count % BATCHES_A_KEY == 0) workload->first_hot_key++;
    uint32_t count =
        1 + (world_below(world, workload->most_requests) * (world_chance(world, 3) ? 8 : 1));
    bool flushes = world_below(world, 1000) < workload->flush_permille;
    uint32_t flush_at = flushes ? world_below(world, count) : count;
    struct pipeline *pipeline = pipeline_open(node, count);
    pipeline->pause_percent = workload->pause_percent;
    for (uint32_t i = 0; i < count; i++) {
        if (i == flush_at) {
            int32_t delay_s = workload->delays_flushes ? (int32_t)world_below(world, 5) : 0;
            pipeline_add(pipeline, 0, (struct request){.op = OP_FLUSH, .ttl_s = delay_s});
        } else {
            add_request(workload, pipeline, world_chance(world, workload->fancy_percent));
        }
    }
    pipeline_send(pipeline);
}

void workload_burst(struct workload *workload, uint32_t pipelines) {
    struct world *world = workload->world;
    for (uint32_t i = 0; i < pipelines; i++)
        world_post(world, world->now_ns + world_between(world, 0, 8 * world->config.latency_ns),
                   send_pipeline, workload);
}

void workload_move_on(struct workload *workload) {
    workload->first_hot_key += workload->hot_keys;
}

/* A small store gets them a few at a time, so that its disk tier keeps up. Any other gets no more
 * than the slowest link carries before a request times out, or a batch holds while memory is tight.
 */
void workload_preload(struct workload *workload, struct node *via) {
    struct world *world = workload->world;
    uint32_t keys = world->config.keys;
    uint32_t most_bytes = MIN_OF(world->config.max_value_bytes, 6000);
    for (uint32_t key = 0; key < keys && via->process;) {
        struct pipeline *pipeline = pipeline_open(via, world->config.evicts ? 3 : 64);
        while (pipeline->count < pipeline->capacity && key < keys)
            pipeline_add(pipeline, key++,
                         (struct request){.op = OP_SET,
                                          .value_size = world_below(world, most_bytes),
                                          .ttl_s = pick_ttl(workload)});
        pipeline_send(pipeline);
        pipeline_await(pipeline);
    }
}

static void arrive(void *subject) {
    struct workload *workload = subject;
    struct world *world = workload->world;
    uint32_t pipelines = world_chance(world, 25) ? 4 : 1;
    workload_burst(workload, pipelines);
    uint64_t gap_ns = workload->gap_ns;
    world_post(world, world->now_ns + world_between(world, 0, 2 * gap_ns * pipelines), arrive,
               workload);
}

static void on_new_epoch(void *subject) {
    struct workload *workload = subject;
    struct world *world = workload->world;
    workload_burst(workload, 2);
    for (int i = 0; i < 3; i++)
        world_post(world, world->now_ns + world_between(world, 0, MS(20)), send_pipeline, workload);
    if (world_chance(world, 10)) workload_move_on(workload);
}

struct workload *workload_start(struct world *world) {
    struct workload *workload = world_alloc(world, 1, sizeof *workload);
    *workload = (struct workload){.world = world,
                                  .gap_ns = MS(20),
                                  .hot_keys = 12,
                                  .most_requests = 5,
                                  .write_percent = 40,
                                  .delete_percent = 15,
                                  .fancy_percent = 30,
                                  .large_percent = 1,
                                  .ttl_percent = 20};
    arrive(workload);
    rings_after_each_epoch(world->rings, on_new_epoch, workload);
    return workload;
}
