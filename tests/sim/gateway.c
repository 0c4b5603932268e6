#include "tests/sim/gateway.h"

#include "tests/sim/faults.h"
#include "tests/sim/network.h"

enum { LEASE_MS = 1000 };

static struct ring *copy_for_gateway(const struct ring *seen) {
    struct ring *ring = ring_create(seen->vnodes, seen->member_count, true);
    ring->cluster_id = seen->cluster_id;
    ring->epoch = seen->epoch;
    ring->copies = seen->copies;
    ring->max_value_bytes = seen->max_value_bytes;
    memcpy(ring->members, seen->members, seen->member_count * sizeof *ring->members);
    memcpy(ring->current, seen->current, seen->vnodes * sizeof *ring->current);
    return ring;
}

static bool is_same_ring(const struct ring *a, const struct ring *b) {
    if (!a || a->cluster_id != b->cluster_id || a->epoch != b->epoch) return false;
    for (uint16_t i = 0; i < a->member_count; i++)
        if (!address_equal(&a->members[i].address, &b->members[i].address)) return false;
    return true;
}

/* It takes even an older ring, or another cluster's, since no promise may rest on this hint. */
static void watch(struct thread *thread) {
    struct process *process = thread->process;
    struct world *world = process->world;
    const struct node *node = &world->nodes[world_below(world, world->config.nodes)];
    const struct ring *seen = node->process ? node->process->ring : NULL;
    uint64_t now_ms = process_now_ms(process);
    if (seen && !network_is_cut(node, process->node)) {
        dataplane_publish_lease(process->dataplane, now_ms + LEASE_MS);
        if (!is_same_ring(process->ring, seen)) {
            ring_drop(process->ring);
            process->ring = copy_for_gateway(seen);
            dataplane_publish_ring(process->dataplane, process->ring, 0);
        }
    }
    thread_wake_at(thread, now_ms + 1 + world_below(world, 100));
}

void gateway_start_watching(struct process *process) {
    process->control = (struct thread){.process = process, .turn = watch};
    thread_wake(&process->control);
}

static void churn(void *subject) {
    struct node *gateway = subject;
    struct world *world = gateway->world;
    uint64_t duration_ns = world_between(world, MS(1), SECONDS(7));
    uint32_t draw = world_below(world, 8);
    if (!gateway->process) {
        gateway->worker_count = 1 + world_below(world, WORLD_MAX_WORKERS);
        process_start(gateway);
    } else if (draw == 0) {
        process_end(gateway, world_chance(world, 50) ? END_KILLED : END_POWER_CUT);
        world_note_delay(world, duration_ns);
    } else if (draw == 1) {
        uint64_t faults_end_ns = world->faults_end_ns;
        fault_pause(gateway, duration_ns / 2);
        world->faults_end_ns = faults_end_ns; /* the cluster need not wait for it to heal */
    }
    world_post(world, world->now_ns + duration_ns, churn, gateway);
}

void gateways_churn(struct world *world) {
    for (uint32_t i = 0; i < world->config.gateways; i++)
        world_post(world, world->now_ns + world_between(world, 0, SECONDS(1)), churn,
                   gateway_at(world, i));
}
