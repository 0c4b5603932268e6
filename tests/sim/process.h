/* One run of the program on one machine: its clock, its threads, and the real code they drive. */
#pragma once

#include "node/worker/pending_loads.h"
#include "tests/sim/world.h"

/* Threads take turns an event at a time. One that is frozen gets its events when it thaws. */
struct thread {
    struct process *process;
    void (*turn)(struct thread *thread);
    uint64_t frozen_until_ns;
    uint64_t wedged_until_ns;  /* the same, without ordinary waits for a core */
    uint64_t due_ns, alarm_ns; /* when it wants a turn, and the first event that will look; or 0 */
    bool awake;                /* a turn is posted */
    uint64_t second, turns_this_second;
};

struct worker {
    struct thread thread;
    uint32_t index;
    struct dataplane_worker *data_worker;
    uint64_t maintain_at_ms;
    struct pending_loads loads; /* from the disk tier */
    uint64_t cluster_id;        /* with `epoch`: the worker has this ring or a later one */
    uint32_t epoch;
};

/* It lasts as long as the world; what it points to is gone once it is not `alive`. */
struct process {
    struct world *world;
    struct node *node;
    bool alive, leaving;
    uint64_t started_ns, clock_start_ms, clock_permille, wall_start_us;

    struct thread control;
    struct agent *agent;
    struct socket **streams; /* the dialled ones, by address */
    struct buffer streams_ever, saving;
    bool is_saving, report_ready, seeds_changed;
    struct ring *ring; /* the last published, or NULL */
    uint64_t boot_id;  /* 0 until it finds itself in a ring */
    uint64_t lease_until_ms;
    bool has_fixed_leases;

    struct store *store;
    struct dataplane *dataplane;
    struct slow_load *slow_loads;
    bool has_old_memory_file; /* an earlier process loaded it too */
    uint32_t worker_count;
    struct worker workers[WORLD_MAX_WORKERS];
};

enum process_end {
    END_EXITED,
    END_KILLED,    /* its kernel resets its connections and refuses new ones */
    END_POWER_CUT, /* the machine falls silent */
};

/* Powers the machine if need be, and marks it as deployed. */
void process_start(struct node *node);

/* Nothing happens if none runs. A save in progress may or may not have reached the disk. */
void process_end(struct node *node, enum process_end end);

/* SIGTERM: it hands over and then exits by itself. */
void process_leave(struct node *node);

uint64_t process_now_ms(const struct process *process);
uint64_t process_wall_us(const struct process *process);
struct logger process_logger(struct process *process);

/* An event for a thread begins with this. If the thread is frozen, the event is posted again. */
bool thread_enter(struct thread *thread, event_handler *handler, void *subject);

/* Asks for a turn in a moment, or when the process's clock shows `at_ms`. */
void thread_wake(struct thread *thread);
void thread_wake_at(struct thread *thread, uint64_t at_ms);
