#include "tests/sim/trouble.h"

#include "tests/sim/cluster.h"
#include "tests/sim/faults.h"
#include "tests/sim/host.h"
#include "tests/sim/network.h"
#include "tests/sim/rings.h"

/* A fault or a restart that is yet to happen. */
struct blow {
    struct trouble *trouble;
    struct node *node;
    enum trouble_kind kind;
    bool struck;
};

static struct blow *plan_blow(struct trouble *trouble, struct node *node, enum trouble_kind kind) {
    struct blow *blow = world_alloc(trouble->world, 1, sizeof *blow);
    *blow = (struct blow){trouble, node, kind, false};
    return blow;
}

static void post_fault(struct world *world, uint64_t delay_ns, event_handler *handler,
                       struct blow *blow) {
    world_post(world, world->now_ns + delay_ns, handler, blow);
    world->faults_end_ns = MAX_OF(world->faults_end_ns, world->now_ns + delay_ns);
}

/* Around each of the timers that matter: elections, leases, suspicion, requests, connections. */
static uint64_t pick_duration(struct world *world) {
    static const uint32_t most_ms[] = {100, 1000, 1500, 3000, 4000, 7000};
    return world_between(world, MS(1), MS(most_ms[world_below(world, COUNT_OF(most_ms))]));
}

static enum trouble_kind pick_kind(const struct trouble *trouble, enum trouble_kind first,
                                   enum trouble_kind last) {
    uint32_t kind = 0;
    for (int tries = 0; tries < 20; tries++) {
        kind = first + world_below(trouble->world, last - first + 1);
        if (trouble->kinds & (1U << kind)) break;
    }
    return kind;
}

static struct node *pick_node(struct world *world) {
    return &world->nodes[world_below(world, world->config.nodes)];
}

/* NULL if there is none. The leader is picked more than its share. */
static struct node *pick_running(struct world *world) {
    if (!cluster_any(world)) return NULL;
    struct node *node = world_chance(world, 20) ? cluster_leader(cluster_any(world)) : NULL;
    while (!node || !node->process) node = pick_node(world);
    return node;
}

static uint32_t count_deployed(const struct world *world) {
    uint32_t count = 0;
    FOR_EACH_NODE (node, world) count += node->deployed;
    return count;
}

static void start_node(struct trouble *trouble, struct node *node) {
    struct world *world = trouble->world;
    if (trouble->moves && world_chance(world, 50)) network_move(node);
    if (world_chance(world, 20)) node->worker_count = 1 + world_below(world, WORLD_MAX_WORKERS);
    /* One node stays on the old release, so that no upgrade is ever finished. */
    if (trouble->upgrades) node->features_level = node->index ? world_below(world, 2) : 0;
    if (trouble->upgrades) node->has_fixed_leases = world_chance(world, 30);
    if (node->used_memory_file && !node->memory_file && !world->may_fork && world_chance(world, 30))
        node->memory_file = node->used_memory_file; /* from a backup */
    trouble->drained[node->index] = false;
    process_start(node);
}

/* The operator keeps --expect above half of all, and the supervisor waits for the old process. */
static void come_back(void *subject) {
    struct blow *blow = subject;
    struct world *world = blow->trouble->world;
    struct node *node = blow->node;
    if (node->process && node->process->leaving) post_fault(world, MS(100), come_back, blow);
    if (node->process || !node->deployed) return;
    if (node->expect) node->expect = (count_deployed(world) / 2) + 1;
    start_node(blow->trouble, node);
}

static void crash(struct blow *blow, enum process_end end) {
    struct world *world = blow->trouble->world;
    uint64_t duration_ns = pick_duration(world) / (blow->trouble->hurries ? 20 : 1);
    process_end(blow->node, end);
    post_fault(world, duration_ns, come_back, blow);
    /* Its last bytes are still on their way, and arrive when there is a path again. */
    if (end == END_POWER_CUT) world_note_delay(world, duration_ns);
}

static void cut_some(struct node *node, uint64_t duration_ns) {
    struct world *world = node->world;
    uint32_t ways = 1 + world_below(world, 3);
    uint32_t percent = world_chance(world, 30) ? 100 : 40;
    node->trusted = false;
    FOR_EACH_NODE (other, world) {
        if (other == node || !other->deployed || !world_chance(world, percent)) continue;
        if (ways & 1) fault_cut_one_way(node, other, duration_ns);
        if (ways & 2) fault_cut_one_way(other, node, duration_ns);
    }
}

static void split(struct world *world, uint64_t duration_ns) {
    uint64_t sides = random_next(&world->random);
    FOR_EACH_NODE (a, world)
        FOR_EACH_NODE (b, world)
            if ((sides >> a->index) & ~(sides >> b->index) & 1) fault_cut(a, b, duration_ns);
}

static void wedge(struct process *process, uint64_t duration_ns) {
    uint32_t data_worker = world_below(process->world, process->worker_count + 1);
    fault_wedge(data_worker < process->worker_count ? &process->workers[data_worker].thread
                                                    : &process->control,
                duration_ns);
}

/* Half of all nodes, blank and cut off from the rest, would rightly found a second cluster. */
static bool may_add_blank(const struct trouble *trouble) {
    return 2 * (trouble->joins + trouble->lost_disks + 1) < count_deployed(trouble->world);
}

static void lose_disk(struct blow *blow) {
    crash(blow, END_KILLED);
    if (!may_add_blank(blow->trouble)) return;
    blow->trouble->lost_disks++;
    fault_lose_disk(blow->node);
}

/* Now and then for long enough that a probe finds it. */
static void spoil_disk(struct node *node, uint64_t duration_ns) {
    static void (*const faults[])(struct node *, uint64_t) = {fault_slow_disk, fault_fail_disk,
                                                              fault_hang_disk};
    if (world_chance(node->world, 15)) duration_ns += SECONDS(12);
    faults[world_below(node->world, COUNT_OF(faults))](node, duration_ns);
}

static void strike(void *subject) {
    struct blow *blow = subject;
    struct node *node = blow->node;
    struct world *world = node->world;
    if (blow->struck || !node->process) return;
    blow->struck = true;
    uint64_t duration_ns = pick_duration(world);
    switch (blow->kind) {
    case TROUBLE_KILL:
        crash(blow, END_KILLED);
        break;
    case TROUBLE_POWER_CUT:
        crash(blow, END_POWER_CUT);
        break;
    case TROUBLE_PAUSE:
        fault_pause(node, duration_ns);
        break;
    case TROUBLE_ISOLATE:
        fault_isolate(node, duration_ns);
        break;
    case TROUBLE_LOSE_DISK:
        lose_disk(blow);
        break;
    case TROUBLE_WEDGE:
        wedge(node->process, duration_ns);
        break;
    case TROUBLE_CUT_SOME:
        cut_some(node, duration_ns);
        break;
    case TROUBLE_RESET_LINKS:
        if (world_chance(world, 30))
            fault_refuse_links(node, duration_ns);
        else
            fault_reset_links(node, 20 + world_below(world, 81));
        break;
    case TROUBLE_STALL_LINKS:
        fault_stall_links(node, 10 + world_below(world, 91), duration_ns);
        break;
    case TROUBLE_BLOCK_UDP:
        fault_block_udp(node, duration_ns);
        break;
    case TROUBLE_MOVE:
        fault_move(node);
        break;
    case TROUBLE_BAD_DISK:
        spoil_disk(node, duration_ns);
        break;
    case TROUBLE_SPLIT:
        split(world, duration_ns);
        break;
    default:
        fault_degrade_network(world, world_below(world, 30), pick_duration(world) / 20,
                              duration_ns);
    }
    if (world_chance(world, 60)) workload_move_on(blow->trouble->workload);
    workload_burst(blow->trouble->workload, 4);
}

/* A fault often lands just after its victim has decided a write, with the write half copied. */
static void inflict(struct trouble *trouble, struct node *node, enum trouble_kind kind) {
    struct world *world = trouble->world;
    struct blow *blow = plan_blow(trouble, node, kind);
    workload_burst(trouble->workload, 6);
    if (world_chance(world, 70)) history_after_next_change(world->history, node, strike, blow);
    world_run(world, world_between(world, 0, 16 * world->config.latency_ns));
    strike(blow);
    blow->struck = true;
}

/* Often only until the cluster is in the middle of dealing with the last blow. */
static void wait_for_next_blow(struct trouble *trouble) {
    struct world *world = trouble->world;
    uint64_t until_ns = world->now_ns + (pick_duration(world) / (trouble->hurries ? 40 : 2));
    uint32_t last_change = rings_count_changes(world->rings) + world_below(world, 5);
    bool lurks = world_chance(world, 50);
    while (world->now_ns < until_ns && !(lurks && rings_count_changes(world->rings) > last_change))
        if (!world_step(world)) return;
}

static void join(struct trouble *trouble) {
    if (trouble->lost_disks && !may_add_blank(trouble)) return;
    FOR_EACH_NODE (node, trouble->world) {
        if (node->deployed || node->process) continue;
        node->expect = 0;
        trouble->joins++;
        start_node(trouble, node);
        return;
    }
}

static void make_change(struct trouble *trouble, struct node *node, enum trouble_kind kind) {
    struct world *world = trouble->world;
    bool may_go = node != trouble->anchor && !node->process->leaving;
    struct node *via = trouble->anchor->process ? trouble->anchor : node;
    if (kind == TROUBLE_JOIN) {
        join(trouble);
    } else if (kind == TROUBLE_LEAVE && may_go && !trouble->lost_disks) {
        node->deployed = false;
        process_leave(node);
    } else if (kind == TROUBLE_RESTART && may_go) {
        process_leave(node);
        post_fault(world, pick_duration(world), come_back, plan_blow(trouble, node, kind));
    } else if (kind == TROUBLE_DRAIN && may_go) {
        bool *drained = &trouble->drained[node->index];
        host_give_command(via, *drained ? ADMIN_UNDRAIN : ADMIN_DRAIN, node, 0);
        *drained = !*drained;
    } else if (kind == TROUBLE_SET_COPIES && !world->ordered_copies) {
        uint32_t copies = 1 + world_below(world, RING_MAX_COPIES);
        host_give_command(via, ADMIN_SET_COPIES, NULL, copies);
        if (world->service == SERVICE_FULL) world->ordered_copies = copies;
    }
}

static void begin_round(struct trouble *trouble, const char *kind) {
    struct world *world = trouble->world;
    TRACE(world, "ROUND: %s", kind);
    trouble->joins = trouble->lost_disks = 0;
    trouble->upgrades |= world_chance(world, 30);
    world->ordered_copies = 0;
    trouble->hurries = world_chance(world, 35);
    trouble->anchor = NULL;
    struct cluster_status *status = host_read_status(cluster_any(world));
    uint32_t holders = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        struct node *node = host_find_node(world, &status->nodes[i]);
        if (status->nodes[i].in_sync && !trouble->drained[node->index] &&
            !world_below(world, ++holders))
            trouble->anchor = node;
    }
    free(status);
    if (!trouble->anchor) trouble->anchor = cluster_any(world);
    CHECK(trouble->anchor);
}

void trouble_planned(struct trouble *trouble) {
    struct world *world = trouble->world;
    begin_round(trouble, "planned");
    for (uint32_t left = 1 + world_below(world, 4); left && !world_failed(world); left--) {
        workload_burst(trouble->workload, 6);
        make_change(trouble, pick_running(world),
                    pick_kind(trouble, TROUBLE_JOIN, TROUBLE_SET_COPIES));
        wait_for_next_blow(trouble);
    }
}

/* Whether every vnode keeps a copy, and most voters are spared, if these nodes are struck. */
static bool is_survivable(struct world *world, uint32_t victims) {
    const struct node *viewer = cluster_any(world);
    struct cluster_status *status = host_read_status(viewer);
    int spared_votes = 0;
    uint32_t holders = 0;
    uint32_t struck_holders = 0;
    uint32_t struck_zones = 0;
    uint32_t spared_zones = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *seen = &status->nodes[i];
        const struct node *node = host_find_node(world, seen);
        bool struck = !node->process || (victims >> node->index & 1);
        if (seen->is_voter) spared_votes += struck ? -1 : 1;
        if (!seen->in_sync) continue;
        holders++;
        struck_holders += struck;
        *(struck ? &struck_zones : &spared_zones) |= 1U
                                                     << (node->zone ? node->zone : 8 + node->index);
    }
    uint32_t copies = status->settings.copies;
    free(status);
    bool one_zone =
        __builtin_popcount(struck_zones) == 1 && (spared_zones & ~struck_zones) && copies > 1;
    return spared_votes > 0 && (one_zone || struck_holders < MIN_OF(copies, holders));
}

static uint32_t pick_victims(struct world *world) {
    uint32_t victims = 0;
    for (uint32_t tries = 1 + world_below(world, 4); tries; tries--) {
        const struct node *picked = pick_running(world);
        uint32_t more = victims | (1U << picked->index);
        if (picked->zone && world_chance(world, 30))
            FOR_EACH_NODE (node, world)
                if (node->process && node->zone == picked->zone) more |= 1U << node->index;
        if (is_survivable(world, more)) victims = more;
    }
    return victims;
}

void trouble_bounded(struct trouble *trouble) {
    struct world *world = trouble->world;
    uint32_t victims = pick_victims(world);
    if (!victims) {
        trouble_wild(trouble);
        return;
    }
    begin_round(trouble, "bounded");
    FOR_EACH_NODE (node, world) {
        if (!(victims >> node->index & 1)) continue;
        enum trouble_kind kind = pick_kind(trouble, TROUBLE_KILL, TROUBLE_BAD_DISK);
        bool simple = victims == 1U << node->index && kind <= TROUBLE_ISOLATE;
        world->service = simple ? SERVICE_READS : SERVICE_DATA;
        inflict(trouble, node, kind);
        if (world_chance(world, 50)) wait_for_next_blow(trouble);
    }
}

/* Whether, as some node sees it, half the votes belong to disks that are gone, blank or switched
 * off. The status does not show the voters of the epoch before, so while one is unsettled any loss
 * counts.
 */
static bool quorum_is_gone(struct world *world) {
    bool gone = false;
    FOR_EACH_NODE (viewer, world) {
        if (!viewer->process) continue;
        struct cluster_status *status = host_read_status(viewer);
        int votes = 0;
        bool any_gone = false;
        for (uint32_t i = 0; i < status->node_count; i++) {
            const struct node *node = host_find_node(world, &status->nodes[i]);
            bool is_there = node->process && host_node_id(node) == status->nodes[i].node_id &&
                            host_read_summary(node).epoch;
            any_gone |= !is_there;
            if (status->nodes[i].is_voter) votes += is_there ? 1 : -1;
        }
        const struct ring *ring = viewer->process->ring;
        gone |= status->state == CLUSTER_NO_QUORUM &&
                (votes <= 0 || (any_gone && ring->previous != ring->current));
        free(status);
    }
    return gone;
}

/* The operator steps in only if nothing else can help, and sees that the lost voters stay lost. */
static void recover_if_needed(struct world *world) {
    cluster_outlast_faults(world);
    if (cluster_await_ok(world, SECONDS(15)) || world_failed(world) || !quorum_is_gone(world))
        return;
    FOR_EACH_NODE (node, world)
        if (!node->process) fault_lose_disk(node);
    FOR_EACH_NODE (node, world)
        if (node->process && !host_give_command(node, ADMIN_RECOVER, NULL, 0)) return;
}

void trouble_wild(struct trouble *trouble) {
    struct world *world = trouble->world;
    begin_round(trouble, "wild");
    world->service = SERVICE_NONE;
    for (uint32_t left = 1 + world_below(world, trouble->hurries ? 14 : 7);
         left && !world_failed(world); left--) {
        struct node *node = pick_running(world);
        enum trouble_kind kind = pick_kind(trouble, TROUBLE_KILL, TROUBLE_SET_COPIES);
        if (node && kind < TROUBLE_JOIN) inflict(trouble, node, kind);
        if (node && kind >= TROUBLE_JOIN) make_change(trouble, node, kind);
        wait_for_next_blow(trouble);
    }
    recover_if_needed(world);
}

static void stop_for_a_while(void *subject) {
    struct blow *blow = subject;
    if (blow->node->process && !blow->node->process->leaving) process_leave(blow->node);
}

/* Each node stops at one of a few moments. Once all have been told to, they start in any order. */
static void stop_in_stages(struct trouble *trouble) {
    struct world *world = trouble->world;
    uint64_t stages_ns[4] = {0};
    for (size_t i = 1; i < COUNT_OF(stages_ns); i++)
        stages_ns[i] = stages_ns[i - 1] + pick_duration(world);
    FOR_EACH_NODE (node, world) {
        if (!node->process) continue;
        struct blow *blow = plan_blow(trouble, node, TROUBLE_RESTART);
        post_fault(world, stages_ns[world_below(world, COUNT_OF(stages_ns))], stop_for_a_while,
                   blow);
        post_fault(world, stages_ns[COUNT_OF(stages_ns) - 1] + (2 * pick_duration(world)),
                   come_back, blow);
    }
}

void trouble_disaster(struct trouble *trouble) {
    struct world *world = trouble->world;
    enum { ALL_RESTART, ALL_STOP, STOP_IN_STAGES, DISKS_LOST, NODES_LOST, DISASTER_COUNT };
    uint32_t disaster = world_below(world, DISASTER_COUNT);
    begin_round(trouble, "disaster");
    world->service = SERVICE_NONE;
    if (disaster == STOP_IN_STAGES) stop_in_stages(trouble);
    FOR_EACH_NODE (node, world) {
        if (!node->process || disaster == STOP_IN_STAGES) continue;
        struct blow *blow = plan_blow(trouble, node, TROUBLE_KILL);
        if (disaster == ALL_STOP) {
            process_leave(node);
            post_fault(world, pick_duration(world), come_back, blow);
        } else if (disaster == ALL_RESTART) {
            crash(blow, world_chance(world, 50) ? END_KILLED : END_POWER_CUT);
        } else if (node != trouble->anchor && world_chance(world, 70)) {
            crash(blow, END_KILLED);
            fault_lose_disk(node);
            node->deployed = disaster == DISKS_LOST;
        }
    }
    recover_if_needed(world);
}

static void back_up(void *subject) {
    struct node *node = subject;
    if (node->process) fault_back_up_disk(node);
}

void trouble_plan_backups(struct trouble *trouble) {
    struct world *world = trouble->world;
    bool together = world_chance(world, 50);
    uint64_t delay_ns = pick_duration(world);
    FOR_EACH_NODE (node, world)
        world_post(world, world->now_ns + (together ? delay_ns : pick_duration(world)), back_up,
                   node);
}

/* The node that runs on knows the one true history, so the checker of rings allows no other. */
void trouble_restore(struct trouble *trouble) {
    struct world *world = trouble->world;
    begin_round(trouble, "restore");
    uint32_t victims = 0;
    uint32_t percent = world_chance(world, 50) ? 100 : 40;
    struct cluster_status *status = host_read_status(trouble->anchor);
    bool has_stopped_voter = false;
    for (uint32_t i = 0; i < status->node_count; i++)
        has_stopped_voter |= status->nodes[i].is_voter && status->nodes[i].state == NODE_DOWN;
    free(status);
    FOR_EACH_NODE (node, world)
        if (node->process && node != trouble->anchor && buffer_size(&node->disk_backup) &&
            world_chance(world, percent))
            victims |= 1U << node->index;
    world->service = is_survivable(world, victims) ? SERVICE_DATA : SERVICE_NONE;
    FOR_EACH_NODE (node, world) {
        if (!(victims >> node->index & 1)) continue;
        crash(plan_blow(trouble, node, TROUBLE_KILL), END_KILLED);
        fault_restore_disk(node);
    }
    /* Older copies may be no help beside a voter that has stopped for good. */
    if (has_stopped_voter) recover_if_needed(world);
}
