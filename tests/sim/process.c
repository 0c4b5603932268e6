#include "tests/sim/process.h"

#include "tests/sim/clients.h"
#include "tests/sim/gateway.h"
#include "tests/sim/host.h"
#include "tests/sim/memory_file.h"
#include "tests/sim/tcp.h"
#include "tests/sim/worker.h"

#define WALL_CLOCK_START_US 1800000000000000U
#define WALL_CLOCK_SKEW_US 7200000000U

/* Turns are some microseconds apart, so a thread that takes this many a second never sleeps. */
enum { SPINNING_TURNS = 25000 };

uint64_t process_now_ms(const struct process *process) {
    uint64_t age_ns = process->world->now_ns - process->started_ns;
    return process->clock_start_ms + (age_ns * process->clock_permille / SECONDS(1));
}

uint64_t process_wall_us(const struct process *process) {
    return process->wall_start_us + (process->world->now_ns / US(1));
}

static void write_log(void *context, enum log_level level, const char *line) {
    static const char *const levels[] = {"error", "warning", "info", "debug"};
    struct process *process = context;
    TRACE(process->world, "n%u %s: %s", process->node->index, levels[level], line);
    buffer_printf(&process->world->log, "%s\n", line);
}

struct logger process_logger(struct process *process) {
    return (struct logger){write_log, process};
}

static void set_clocks(struct process *process) {
    struct world *world = process->world;
    process->started_ns = world->now_ns;
    process->clock_start_ms = world_between(world, 1, world_chance(world, 50) ? 5000 : 1ULL << 34);
    process->clock_permille = 1000;
    process->wall_start_us = WALL_CLOCK_START_US;
    if (!world->config.drifts) return;
    process->clock_permille += (uint64_t)world_below(world, 3) * CLOCK_DRIFT_PERMILLE;
    process->clock_permille -= CLOCK_DRIFT_PERMILLE;
    process->wall_start_us += world_between(world, 0, WALL_CLOCK_SKEW_US);
}

void process_start(struct node *node) {
    struct world *world = node->world;
    CHECK(!node->process);
    struct process *process = world_alloc(world, 1, sizeof *process);
    *process = (struct process){.world = world, .node = node, .alive = true};
    node->process = process;
    node->powered = node->deployed = true;
    set_clocks(process);
    TRACE(world, "n%u STARTS: address %u, %u workers, zone %u, weight %u, expect %u, rate %u, %s",
          node->index, node->address, node->worker_count, node->zone, (unsigned)node->weight,
          node->expect, (unsigned)process->clock_permille,
          buffer_size(&node->disk) ? "old disk" : "empty disk");
    if (!world->config.agents_only) workers_start(process);
    if (node->is_gateway)
        gateway_start_watching(process);
    else if (!world->config.standalone)
        host_start(process);
    if (node->memory_file) {
        process->has_old_memory_file = node->memory_file == node->used_memory_file;
        uint64_t boot_id = memory_file_load(process, node->memory_file);
        if (process->agent) agent_resume(process->agent, boot_id);
    }
    if (node->memory_file) node->used_memory_file = node->memory_file;
    node->memory_file = NULL;
}

void process_end(struct node *node, enum process_end end) {
    static const char *const verbs[] = {"EXITS", "IS KILLED", "LOSES POWER"};
    struct process *process = node->process;
    if (!process) return;
    TRACE(node->world, "n%u %s", node->index, verbs[end]);
    if (end == END_EXITED && node->saves_items) node->memory_file = memory_file_save(process);
    process->alive = false;
    node->process = NULL;
    node->trusted = false;
    node->powered = end != END_POWER_CUT;
    tcp_close_all(process, end != END_EXITED);
    if (process->agent)
        host_stop(process);
    else
        ring_drop(process->ring);
    if (process->dataplane) workers_stop(process);
    clients_abandon(process);
}

void process_leave(struct node *node) {
    struct process *process = node->process;
    TRACE(node->world, "n%u IS TOLD TO LEAVE", node->index);
    node->trusted = false;
    process->leaving = true;
    agent_leave(process->agent, process_now_ms(process));
    thread_wake(&process->control);
}

bool thread_enter(struct thread *thread, event_handler *handler, void *subject) {
    struct world *world = thread->process->world;
    if (!thread->process->alive) return false;
    if (thread->frozen_until_ns > world->now_ns) {
        world_post(world, thread->frozen_until_ns + world_between(world, 0, US(300)), handler,
                   subject);
        return false;
    }
    world->running = thread;
    return true;
}

static void take_turn(void *subject) {
    struct thread *thread = subject;
    struct world *world = thread->process->world;
    if (!thread_enter(thread, take_turn, thread)) return;
    thread->awake = false;
    thread->due_ns = 0;
    if (thread->second != world->now_ns / SECONDS(1)) thread->turns_this_second = 0;
    thread->second = world->now_ns / SECONDS(1);
    if (++thread->turns_this_second > SPINNING_TURNS)
        world_fail(world, "spinning: %s of n%u never sleeps",
                   thread == &thread->process->control ? "the agent" : "a worker",
                   thread->process->node->index);
    thread->turn(thread);
    if (world->config.hiccup_ns && world_chance(world, 4))
        thread->frozen_until_ns =
            MAX_OF(thread->frozen_until_ns,
                   world->now_ns + world_between(world, 0, world->config.hiccup_ns));
}

void thread_wake(struct thread *thread) {
    struct world *world = thread->process->world;
    if (thread->awake) return;
    thread->awake = true;
    world_post(world, world->now_ns + US(1 + world_below(world, 60)), take_turn, thread);
}

static void ring_alarm(void *subject);

static void set_alarm(struct thread *thread) {
    if (thread->alarm_ns && thread->alarm_ns <= thread->due_ns) return;
    thread->alarm_ns = thread->due_ns;
    world_post(thread->process->world, thread->due_ns, ring_alarm, thread);
}

static void ring_alarm(void *subject) {
    struct thread *thread = subject;
    uint64_t now_ns = thread->process->world->now_ns;
    if (thread->alarm_ns > now_ns) return;
    thread->alarm_ns = 0;
    if (!thread->due_ns || thread->awake) return;
    if (thread->due_ns > now_ns) {
        set_alarm(thread);
    } else {
        thread->awake = true;
        take_turn(thread);
    }
}

void thread_wake_at(struct thread *thread, uint64_t at_ms) {
    const struct process *process = thread->process;
    if (at_ms <= process_now_ms(process)) {
        thread_wake(thread);
    } else if (at_ms != NEVER) {
        uint64_t age_ms = at_ms - process->clock_start_ms;
        thread->due_ns = process->started_ns + (SECONDS(age_ms) / process->clock_permille) + 1;
        set_alarm(thread);
    }
}
