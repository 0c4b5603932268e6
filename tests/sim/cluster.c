#include "tests/sim/cluster.h"

#include "tests/sim/host.h"
#include "tests/sim/rings.h"
#include "tests/sim/tier.h"

#define POLL_NS MS(100)
#define ROOM_PATIENCE_NS SECONDS(45)
#define LEAVER_PATIENCE_NS SECONDS(10)
#define HEALING_LIMIT_NS SECONDS(120)

/* A write that failed may still be on its way while the copies are compared. */
#define AGREEMENT_LIMIT_NS SECONDS(8)

struct node *cluster_any(struct world *world) {
    FOR_EACH_NODE (node, world)
        if (node->process) return node;
    return NULL;
}

uint32_t cluster_count_running(const struct world *world) {
    uint32_t count = 0;
    FOR_EACH_NODE (node, world) count += node->process != NULL;
    return count;
}

struct node *cluster_leader(const struct node *viewer) {
    struct cluster_status *status = host_read_status(viewer);
    struct node *leader = NULL;
    for (uint32_t i = 0; i < status->node_count; i++)
        if (status->nodes[i].is_leader) leader = host_find_node(viewer->world, &status->nodes[i]);
    free(status);
    return leader;
}

struct node *cluster_holder(const struct node *viewer, uint32_t key, uint32_t index) {
    const struct world *world = viewer->world;
    const struct ring *ring = viewer->process->ring;
    const struct placement *placement = &ring->current[history_key(world->history, key).vnode];
    if (index >= placement->count) return NULL;
    return rings_find_node(world->rings, &ring->members[placement->copies[index].member]);
}

struct item_state cluster_peek(const struct node *node, uint32_t number) {
    struct store *store = node->process->store;
    struct key key = history_key(node->world->history, number);
    key.hash = store_hash(store, key.data, key.size);
    struct record record;
    store_lock(store, key.vnode);
    tier_export(node->process, &key, process_now_ms(node->process), &record);
    struct item_state state = item_state_of(&record);
    store_unlock(store, key.vnode);
    return state;
}

/* What keeps this node from being part of a healthy cluster, or NULL. */
static const char *find_symptom(const struct node *node, const struct ring *agreed,
                                uint32_t running) {
    const struct ring *ring = node->process->ring;
    if (node->process->leaving) return "has not left";
    if (!ring || !agreed || ring->self == RING_NOBODY) return "is no member";
    if (ring->cluster_id != agreed->cluster_id) return "is in another cluster";
    if (ring->epoch != agreed->epoch || ring->previous != ring->current) return "has not settled";
    struct cluster_status *status = host_read_status(node);
    const char *symptom = NULL;
    if (!status->ready) symptom = "is not ready";
    if (status->nodes_up != running) symptom = "miscounts the nodes that are up";
    if (node->world->ordered_copies && status->settings.copies != node->world->ordered_copies)
        symptom = "has the old copy count";
    if (status->state != CLUSTER_OK)
        symptom = status->state == CLUSTER_NO_QUORUM ? "has no quorum" : "is not ok";
    free(status);
    return symptom;
}

static const struct node *find_ailing(struct world *world, const char **symptom) {
    const struct node *first = cluster_any(world);
    uint32_t running = cluster_count_running(world);
    FOR_EACH_NODE (node, world) {
        *symptom = node->process ? find_symptom(node, first->process->ring, running) : NULL;
        if (*symptom) return node;
    }
    return NULL;
}

bool cluster_is_ok(struct world *world) {
    const char *symptom = NULL;
    return !find_ailing(world, &symptom);
}

bool cluster_await_ok(struct world *world, uint64_t limit_ns) {
    uint64_t deadline_ns = world->now_ns + limit_ns;
    while (!world_failed(world) && world->now_ns < deadline_ns) {
        if (cluster_is_ok(world)) return true;
        world_run(world, POLL_NS);
    }
    return false;
}

/* Returns whether the key's copies agree. Each is also held against the history. */
static bool compare_copies(struct world *world, uint32_t key) {
    const struct node *viewer = cluster_any(world);
    struct item_state kept = {0};
    bool some_lack = false;
    for (uint32_t i = 0; cluster_holder(viewer, key, i); i++) {
        const struct node *holder = cluster_holder(viewer, key, i);
        struct item_state state = cluster_peek(holder, key);
        history_judge_copy(world->history, key, holder, &state);
        if (state.presence == ITEM_ABSENT) {
            some_lack = true;
            continue;
        }
        if (kept.presence != ITEM_ABSENT &&
            (state.token != kept.token || state.digest != kept.digest ||
             (state.ttl_ms == TTL_FOREVER) != (kept.ttl_ms == TTL_FOREVER)))
            return false;
        kept = state;
    }
    return !some_lack || kept.presence == ITEM_ABSENT ||
           history_may_be_evicted(world->history, key) ||
           history_has_postponed_flush(world->history);
}

/* Traffic goes on, so each key need only agree at some moment. */
static void audit(struct world *world) {
    uint64_t deadline_ns = world->now_ns + AGREEMENT_LIMIT_NS;
    for (uint32_t key = 0; key < world->config.keys && !world_failed(world);) {
        if (compare_copies(world, key)) {
            key++;
            continue;
        }
        if (world->now_ns > deadline_ns + world_delay_since(world, 0))
            world_fail(world, "copies disagree: k%u in v%u", key,
                       history_key(world->history, key).vnode);
        world_run(world, MS(7));
        if (!cluster_is_ok(world)) return;
    }
}

static void await_answers(struct world *world) {
    uint64_t since_ns = world->now_ns;
    while (!world_failed(world) && clients_waiting_since(world->clients) < since_ns)
        world_run(world, MS(20));
}

void cluster_outlast_faults(struct world *world) {
    uint64_t deadline_ns = world->faults_end_ns + HEALING_LIMIT_NS;
    while (world->faults_end_ns > world->now_ns && world->now_ns < deadline_ns &&
           !world_failed(world))
        world_run(world, world->faults_end_ns - world->now_ns);
}

/* With -M, copies that do not fit wait until an operator makes room. */
static void make_room(struct world *world) {
    if (world_failed(world)) return;
    TRACE(world, "THE OPERATOR MAKES ROOM");
    world->stores_little = true;
    struct pipeline *pipeline = pipeline_open(cluster_any(world), 1);
    pipeline_add(pipeline, 0, (struct request){.op = OP_FLUSH});
    pipeline_send(pipeline);
}

/* Whether every node that was told to stop has done so, in less time than it would give up. */
static bool await_leavers(struct world *world) {
    uint64_t deadline_ns = world->now_ns + LEAVER_PATIENCE_NS;
    FOR_EACH_NODE (node, world)
        while (node->process && node->process->leaving && !world_failed(world)) {
            if (world->now_ns >= deadline_ns) return false;
            world_run(world, MS(100));
        }
    return true;
}

void cluster_heal(struct world *world) {
    bool needs_room = world->config.never_evicts;
    if (needs_room && world->service == SERVICE_FULL && !await_leavers(world)) make_room(world);
    cluster_outlast_faults(world);
    if (needs_room && !cluster_await_ok(world, ROOM_PATIENCE_NS)) make_room(world);
    uint64_t deadline_ns = world->now_ns + HEALING_LIMIT_NS;
    do {
        if (!cluster_await_ok(world, deadline_ns - MIN_OF(deadline_ns, world->now_ns))) {
            const char *symptom = NULL;
            const struct node *node = find_ailing(world, &symptom);
            world_fail(world, "no healing: n%u %s", node ? node->index : 0,
                       node ? symptom : "keeps falling ill");
            return;
        }
        if (!world->config.agents_only) audit(world);
        await_answers(world);
    } while (!cluster_is_ok(world));
    TRACE(world, "THE CLUSTER IS WHOLE");
    FOR_EACH_NODE (node, world)
        if (node->process) tier_judge(node->process);
    FOR_EACH_NODE (node, world) node->trusted = node->process != NULL;
    world->service = SERVICE_FULL;
}

void cluster_found(struct world *world, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) world->nodes[i].deployed = true;
    for (uint32_t i = 0; i < count; i++) {
        world->nodes[i].expect = count;
        process_start(&world->nodes[i]);
        world_run(world, world_between(world, 0, MS(150) / count)); /* timers out of phase */
    }
    cluster_heal(world);
}
