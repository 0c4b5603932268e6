#include "tests/sim/faults.h"

#include "tests/sim/host.h"
#include "tests/sim/network.h"
#include "tests/sim/tcp.h"

static double seconds(uint64_t duration_ns) {
    return (double)duration_ns / 1e9;
}

static void freeze(struct thread *thread, uint64_t duration_ns) {
    uint64_t until_ns = thread->process->world->now_ns + duration_ns;
    thread->frozen_until_ns = thread->wedged_until_ns = MAX_OF(thread->frozen_until_ns, until_ns);
}

void fault_pause(struct node *node, uint64_t duration_ns) {
    struct process *process = node->process;
    TRACE(node->world, "n%u IS PAUSED for %.3f", node->index, seconds(duration_ns));
    node->trusted = false;
    freeze(&process->control, duration_ns);
    for (uint32_t i = 0; i < process->worker_count; i++)
        freeze(&process->workers[i].thread, duration_ns);
    world_note_delay(node->world, duration_ns);
}

void fault_wedge(struct thread *thread, uint64_t duration_ns) {
    struct process *process = thread->process;
    if (thread == &process->control)
        TRACE(process->world, "n%u's AGENT IS WEDGED for %.3f", process->node->index,
              seconds(duration_ns));
    else
        TRACE(process->world, "n%u.%u IS WEDGED for %.3f", process->node->index,
              CONTAINER_OF(thread, struct worker, thread)->index, seconds(duration_ns));
    process->node->trusted = false;
    freeze(thread, duration_ns);
    world_note_delay(process->world, duration_ns);
}

void fault_wedge_workers(struct node *node, uint64_t duration_ns) {
    for (uint32_t i = 0; i < node->process->worker_count; i++)
        fault_wedge(&node->process->workers[i].thread, duration_ns);
}

void fault_cut_one_way(struct node *from, struct node *to, uint64_t duration_ns) {
    TRACE(from->world, "n%u CANNOT SEND TO n%u for %.3f", from->index, to->index,
          seconds(duration_ns));
    network_cut(from, to, duration_ns);
    world_note_delay(from->world, duration_ns);
}

void fault_cut(struct node *a, struct node *b, uint64_t duration_ns) {
    fault_cut_one_way(a, b, duration_ns);
    fault_cut_one_way(b, a, duration_ns);
}

void fault_mend(struct node *a, struct node *b) {
    TRACE(a->world, "n%u AND n%u CAN REACH EACH OTHER AGAIN", a->index, b->index);
    network_mend(a, b);
    network_mend(b, a);
}

void fault_isolate(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u IS CUT OFF for %.3f", node->index, seconds(duration_ns));
    node->trusted = false;
    FOR_EACH_NODE (other, node->world) {
        network_cut(node, other, duration_ns);
        network_cut(other, node, duration_ns);
    }
    world_note_delay(node->world, duration_ns);
}

void fault_reset_links(struct node *node, uint32_t percent) {
    TRACE(node->world, "n%u HAS %u%% OF ITS LINKS RESET", node->index, percent);
    tcp_reset_some(node->process, percent);
    world_note_delay(node->world, MS(100));
}

void fault_refuse_links(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u REFUSES CONNECTIONS for %.3f", node->index, seconds(duration_ns));
    node->trusted = false;
    node->refuses_until_ns = MAX_OF(node->refuses_until_ns, node->world->now_ns + duration_ns);
    fault_reset_links(node, 100);
    world_note_delay(node->world, duration_ns);
}

void fault_stall_links(struct node *node, uint32_t percent, uint64_t duration_ns) {
    TRACE(node->world, "n%u HAS %u%% OF ITS LINKS STALLED for %.3f", node->index, percent,
          seconds(duration_ns));
    tcp_stall_some(node->process, percent, duration_ns);
    world_note_delay(node->world, duration_ns);
}

void fault_degrade_network(struct world *world, uint32_t loss_percent, uint64_t delay_ns,
                           uint64_t duration_ns) {
    TRACE(world, "THE NETWORK LOSES %u%% AND DELAYS BY UP TO %.3f for %.3f", loss_percent,
          seconds(delay_ns), seconds(duration_ns));
    network_degrade(world, loss_percent, delay_ns, duration_ns);
    world_note_delay(world, duration_ns + delay_ns);
}

void fault_slow_disk(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u's DISK IS SLOW for %.3f", node->index, seconds(duration_ns));
    node->disk_slow_until_ns = node->world->now_ns + duration_ns;
    world_note_delay(node->world, duration_ns + SECONDS(1));
}

void fault_fail_disk(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u's DISK FAILS for %.3f", node->index, seconds(duration_ns));
    node->disk_failing_until_ns = node->world->now_ns + duration_ns;
    world_note_delay(node->world, duration_ns + SECONDS(1)); /* the save is retried */
}

void fault_hang_disk(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u's DISK HANGS for %.3f", node->index, seconds(duration_ns));
    node->disk_hung_until_ns = MAX_OF(node->disk_hung_until_ns, node->world->now_ns + duration_ns);
    world_note_delay(node->world, duration_ns);
}

void fault_block_udp(struct node *node, uint64_t duration_ns) {
    TRACE(node->world, "n%u's UDP IS BLOCKED for %.3f", node->index, seconds(duration_ns));
    node->trusted = false;
    node->udp_blocked_until_ns =
        MAX_OF(node->udp_blocked_until_ns, node->world->now_ns + duration_ns);
    world_note_delay(node->world, duration_ns);
}

void fault_move(struct node *node) {
    node->trusted = false;
    network_move(node);
    fault_reset_links(node, 100);
    host_follow_move(node);
    world_note_delay(node->world, SECONDS(3));
}

static void copy_disk(struct buffer *to, const struct buffer *from) {
    buffer_clear(to);
    buffer_append(to, buffer_data(from), buffer_size(from));
}

void fault_back_up_disk(struct node *node) {
    TRACE(node->world, "n%u's DISK IS BACKED UP", node->index);
    copy_disk(&node->disk_backup, &node->disk);
}

void fault_restore_disk(struct node *node) {
    CHECK(!node->process);
    TRACE(node->world, "n%u's DISK IS RESTORED from its backup", node->index);
    copy_disk(&node->disk, &node->disk_backup);
}

void fault_lose_disk(struct node *node) {
    CHECK(!node->process);
    TRACE(node->world, "n%u LOSES ITS DISK", node->index);
    buffer_clear(&node->disk);
    buffer_clear(&node->disk_backup);
}
