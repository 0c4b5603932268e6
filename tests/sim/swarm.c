#include "tests/sim/swarm.h"

#include "tests/sim/cluster.h"
#include "tests/sim/gateway.h"
#include "tests/sim/tier.h"
#include "tests/sim/trouble.h"

enum { CROWDED_KEYS = 500 };

#define PICK(random, ...)                                                                          \
    ((const uint32_t[]){__VA_ARGS__}[random_below(random, COUNT_OF(((uint32_t[]){__VA_ARGS__})))])

static struct world_config draw_config(uint64_t seed, bool *has_tiers) {
    struct random random = {~seed};
    struct world_config config = world_defaults(seed);
    config.nodes = PICK(&random, 1, 2, 3, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 6, 7, 8, 9);
    config.keys = 150;
    config.vnodes = PICK(&random, 16, 16, 32, 64);
    config.copies = PICK(&random, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5);
    config.ttl_jitter = PICK(&random, 0, 0, 20);
    config.latency_ns = US(PICK(&random, 50, 200, 200, 1000, 4000));
    config.window_bytes = PICK(&random, 16 << 10, 256 << 10, 4 << 20);
    config.evicts = PICK(&random, 0, 0, 0, 1);
    config.splits = PICK(&random, 0, 1);
    config.drifts = PICK(&random, 0, 1);
    config.hiccup_ns = MS(PICK(&random, 0, 0, 3, 30));
    if (!config.evicts && PICK(&random, 0, 0, 0, 1)) {
        /* Many keys in each vnode, so that writes and faults land in the middle of its refill. */
        config.keys = CROWDED_KEYS;
        config.vnodes = PICK(&random, 2, 4, 16);
    }
    config.parks = PICK(&random, 0, 0, 1);
    config.packs = PICK(&random, 0, 0, 0, 0, 0, 1);
    config.gateways = PICK(&random, 0, 0, 0, 1, 2);
    config.never_evicts = config.evicts && PICK(&random, 0, 0, 1);
    config.rebuild_delay_ms = PICK(&random, 0, 3000, 20000);
    if (config.evicts) config.memory_bytes = 256 << 10;
    if (config.evicts) config.max_value_bytes = 20000;
    *has_tiers = !config.never_evicts && config.keys != CROWDED_KEYS && PICK(&random, 0, 0, 0, 1);
    if (*has_tiers) {
        config.evicts = config.spares_some_io = true;
        config.memory_bytes = PICK(&random, 64, 64, 128) << 10;
        config.max_value_bytes = PICK(&random, 2000, 8000);
    }
    return config;
}

static void draw_nodes(struct world *world) {
    uint32_t zones = PICK(&world->random, 0, 0, 2, 3);
    uint32_t saving_percent = PICK(&world->random, 0, 0, 50, 100);
    uint32_t fixed_lease_percent = PICK(&world->random, 0, 0, 0, 50);
    bool uneven = world_chance(world, 30);
    FOR_EACH_NODE (node, world) {
        node->worker_count = 1 + world_below(world, WORLD_MAX_WORKERS);
        node->has_few_owners = world_chance(world, 30);
        node->zone = zones ? 1 + world_below(world, zones) : 0;
        node->saves_items = world_chance(world, saving_percent);
        node->has_fixed_leases = world_chance(world, fixed_lease_percent);
        if (uneven) node->weight = PICK(&world->random, 0, 16, 64, 64, 200);
    }
    world->nodes[0].weight = MAX_OF(world->nodes[0].weight, 1);
}

/* A tier may hold all of its node's keys, or so few that it is cleaned all the time. */
static void draw_tiers(struct workload *workload) {
    struct world *world = workload->world;
    uint32_t faulty_percent = PICK(&world->random, 0, 40, 100);
    workload->hot_keys = PICK(&world->random, 6, 50, 150);
    FOR_EACH_NODE (node, world) {
        if (world_chance(world, 10)) continue;
        tier_install(node, 1 + world_below(world, TIER_MOST_FILES),
                     PICK(&world->random, 64, 128, 512) << 10);
        if (world_chance(world, faulty_percent)) tier_churn(node);
    }
}

static struct workload *draw_workload(struct world *world) {
    struct random *random = &world->random;
    struct workload *workload = workload_start(world);
    workload->gap_ns = MS(PICK(random, 10, 25, 60));
    workload->hot_keys = PICK(random, 2, 6, 20);
    workload->write_percent = PICK(random, 15, 40, 70);
    workload->fancy_percent = PICK(random, 0, 20, 70);
    workload->large_percent = world->config.evicts ? 60 : PICK(random, 0, 0, 1, 5);
    workload->ttl_percent = PICK(random, 0, 15, 60);
    workload->pause_percent = PICK(random, 0, 0, 5);
    workload->flush_permille = PICK(random, 0, 0, 0, 5, 20);
    workload->delays_flushes = world_chance(world, 50);
    return workload;
}

/* Founders start at different moments, and may expect only most of themselves. */
static void found(struct world *world) {
    uint32_t spare = world_chance(world, 40) ? 1 + world_below(world, 2) : 0;
    uint32_t count = world->config.nodes - MIN_OF(spare, world->config.nodes - 1);
    uint32_t expect = (uint32_t)world_between(world, (count / 2) + 1, count);
    for (uint32_t i = 0; i < count; i++) world->nodes[i].deployed = true;
    for (uint32_t i = 0; i < count; i++) {
        world->nodes[i].expect = expect;
        process_start(&world->nodes[i]);
        if (world_chance(world, 30)) world_run(world, MS(world_below(world, 300)));
    }
    cluster_heal(world);
}

static void play_round(struct trouble *trouble) {
    struct world *world = trouble->world;
    world_run(world, MS(100 + world_below(world, 600)));
    if (world_chance(world, 50)) trouble_plan_backups(trouble);
    uint32_t draw = world_below(world, 100);
    if (world_failed(world)) return;
    if (draw < 20)
        trouble_planned(trouble);
    else if (draw < 60)
        trouble_bounded(trouble);
    else if (draw < 88)
        trouble_wild(trouble);
    else if (draw < 95)
        trouble_restore(trouble);
    else
        trouble_disaster(trouble);
    cluster_heal(world);
}

struct outcome swarm_run(uint64_t seed, FILE *trace) {
    bool has_tiers = false;
    struct world_config config = draw_config(seed, &has_tiers);
    config.trace = trace;
    struct world *world = world_create(&config);
    TRACE(world, "SEED %llu: %u vnodes, %u copies, latency %u us, hiccups %u ms, window %u%s%s%s",
          (unsigned long long)seed, config.vnodes, config.copies,
          (unsigned)(config.latency_ns / US(1)), (unsigned)(config.hiccup_ns / MS(1)),
          config.window_bytes, config.evicts ? ", evicting" : "", has_tiers ? ", disk tiers" : "",
          config.splits ? ", split reads" : "");
    draw_nodes(world);
    struct trouble trouble = {.world = world, .workload = draw_workload(world)};
    if (has_tiers) draw_tiers(trouble.workload);
    trouble.kinds = (uint32_t)random_next(&world->random);
    trouble.moves = world_chance(world, 40);
    trouble_plan_backups(&trouble);
    gateways_churn(world);
    found(world);
    if (config.keys == CROWDED_KEYS || has_tiers) workload_preload(trouble.workload, world->nodes);
    for (uint32_t left = 1 + world_below(world, 3); left; left--) play_round(&trouble);
    world_run(world, MS(300));
    struct outcome outcome = {.fingerprint = world->fingerprint,
                              .event_count = world->event_count,
                              .duration_ns = world->now_ns};
    memcpy(outcome.failure, world->failure, sizeof outcome.failure);
    world_destroy(world);
    return outcome;
}
