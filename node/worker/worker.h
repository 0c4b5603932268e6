/* A worker: one thread, its event loop, and its part of the data plane.
 *
 * Before each wait the worker gives the data plane a turn, and gives the store its share of upkeep.
 * Handles on `loop` belong to the worker's thread; until worker_start, to the thread that made the
 * worker. */
#pragma once

#include "base/task_queue.h"
#include "node/system/clock.h"
#include "node/worker/job_thread.h"
#include "node/worker/pending_loads.h"
#include "replication/dataplane.h"

#include <pthread.h>
#include <uv.h>

struct worker;

/* Embed one in your own object. It is the worker's from the post until `run` is called. */
struct worker_task {
    void (*run)(struct worker_task *task, struct worker *worker);
    struct task link;
};

struct worker {
    uv_loop_t loop;
    struct dataplane_worker *data_worker; /* set by the server before worker_start */
    uint32_t index;                       /* among the workers, here and in the data plane */
    void *peers;                          /* for node/cluster: its state on this worker */

    uint32_t input_count; /* raise it on reading a socket: the worker sends when that stops */

    /* The rest is private. */
    struct store *store;
    pthread_t thread;
    bool is_running;
    uv_async_t wakeup;
    uv_prepare_t before_wait;
    uv_timer_t alarm;
    uint64_t alarm_ms, maintain_ms;
    uint64_t behind_since_ns; /* when upkeep last stopped with work left; 0 if it had none */
    struct task_queue posted;
    struct task_chain deferred;
    uint64_t send_by_ns; /* 0 unless the worker's output is being held */
    uv_idle_t no_wait;
    struct pending_loads loads;
    struct job_thread jobs;
    struct worker_task job_done, stop;
};

/* Both return 0 or a libuv error. */
int worker_init(struct worker *worker, uint32_t index, struct store *store);
int worker_start(struct worker *worker);

/* Any thread, until worker_stop. Runs the task on the worker's thread, outside any data plane
 * function. Tasks from one thread run in the order of posting. */
void worker_post(struct worker *worker, struct worker_task *task);

/* The worker's own thread, also from inside a data plane callback. Runs the task before the next
 * wait, outside any data plane function, and gives the data plane another turn afterwards. It costs
 * no system call. */
void worker_defer(struct worker *worker, struct worker_task *task);

/* Any thread. Has the data plane get a turn soon: a dataplane_worker_host's `wake`, given the
 * worker. */
void worker_wake(void *worker);

/* For a store_config's `start_job`: runs the job on a thread of its own. */
void worker_start_store_job(struct worker *worker);

/* A dataplane_worker_host's `load`, given the worker. A load's `on_ready` is called outside any
 * data plane function, and never after worker_stop. */
bool worker_load(void *worker, struct load *load);

/* Any thread, until worker_destroy. Some of the worker's reads from the disk tier have finished. */
void worker_note_reads(struct worker *worker);

/* Runs the tasks posted so far, stops the data plane's turns, and returns once the thread has
 * ended. The thread ends when every handle on the loop is closed, so post the tasks that close
 * yours first. A worker that was never started does all this on the calling thread. */
void worker_stop(struct worker *worker);

/* Once every worker has stopped. */
void worker_destroy(struct worker *worker);
