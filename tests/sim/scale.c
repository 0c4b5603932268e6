#include "tests/sim/scale.h"

#include "tests/sim/cluster.h"
#include "tests/sim/faults.h"
#include "tests/sim/host.h"
#include "tests/sim/rings.h"

enum { QUIET_S = 20, TRIALS = 3 };

static void measure_traffic(struct world *world, struct scale_report *report) {
    world_run(world, SECONDS(QUIET_S)); /* for the news of the founding to die down */
    FOR_EACH_NODE (node, world) node->control_bytes = node->control_sends = 0;
    world_run(world, SECONDS(QUIET_S));
    struct cluster_status *status = host_read_status(world->nodes);
    struct traffic *roles[] = {&report->non_voter, &report->voter, &report->leader};
    uint32_t counts[COUNT_OF(roles)] = {0};
    for (uint32_t i = 0; i < status->node_count; i++)
        counts[status->nodes[i].is_voter + status->nodes[i].is_leader]++;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node *node = host_find_node(world, &status->nodes[i]);
        int role = status->nodes[i].is_voter + status->nodes[i].is_leader;
        roles[role]->bytes += (double)node->control_bytes / QUIET_S / counts[role];
        roles[role]->sends += (double)node->control_sends / QUIET_S / counts[role];
    }
    free(status);
}

static double measure_detection(struct world *world, enum process_end end) {
    uint64_t total_ns = 0;
    for (int trial = 0; trial < TRIALS && !world_failed(world); trial++) {
        struct node *victim = &world->nodes[world_below(world, world->config.nodes)];
        uint32_t verdicts = rings_count_verdicts(world->rings);
        uint64_t start_ns = world->now_ns;
        process_end(victim, end);
        while (rings_count_verdicts(world->rings) == verdicts && !world_failed(world)) {
            if (world->now_ns > start_ns + SECONDS(60)) world_fail(world, "no verdict");
            world_run(world, MS(1));
        }
        total_ns += world->now_ns - start_ns;
        process_start(victim);
        cluster_heal(world);
    }
    return (double)total_ns / TRIALS / 1e9;
}

struct scale_report scale_measure(uint32_t nodes, uint32_t vnodes, bool with_faults) {
    struct world_config config = world_defaults(nodes);
    config.nodes = nodes;
    config.vnodes = vnodes;
    config.agents_only = true;
    struct world *world = world_create(&config);
    struct scale_report report = {0};
    cluster_found(world, nodes);
    report.founding_s = (double)world->now_ns / 1e9;
    measure_traffic(world, &report);
    if (with_faults) {
        report.kill_s = measure_detection(world, END_KILLED);
        report.silence_s = measure_detection(world, END_POWER_CUT);
        uint32_t verdicts = rings_count_verdicts(world->rings);
        fault_degrade_network(world, 5, 0, SECONDS(60));
        cluster_heal(world);
        report.false_verdicts = rings_count_verdicts(world->rings) - verdicts;
    }
    memcpy(report.failure, world->failure, sizeof report.failure);
    world_destroy(world);
    return report;
}

static void print_traffic(const char *role, struct traffic traffic) {
    printf("%s sends %.0f bytes a second in %.0f packets and messages\n", role, traffic.bytes,
           traffic.sends);
}

int scale_print(uint32_t nodes) {
    struct scale_report report = scale_measure(nodes, RING_VNODES, true);
    if (report.failure[0]) {
        printf("%s\n", report.failure);
        return 1;
    }
    printf("%u nodes are ok %.1f s after they start\n", nodes, report.founding_s);
    printf("a killed node is down in the ring after %.2f s\n", report.kill_s);
    printf("a silent node is down in the ring after %.2f s\n", report.silence_s);
    printf("%u false verdicts in a minute with 5%% of packets lost\n", report.false_verdicts);
    print_traffic("a non-voter", report.non_voter);
    print_traffic("a voter", report.voter);
    print_traffic("the leader", report.leader);
    return 0;
}
