#include "node/worker/worker.h"

#include "node/system/heap.h"

enum { LONGEST_HOLD_NS = 100000, LINKS_PER_LULL = 2, LONGEST_UPKEEP_NS = 1000000 };

static void run_tasks(struct worker *worker, struct task *link) {
    for (struct task *next; link; link = next) {
        next = link->next;
        struct worker_task *task = CONTAINER_OF(link, struct worker_task, link);
        task->run(task, worker);
    }
}

static void run_deferred(struct worker *worker) {
    run_tasks(worker, task_chain_take_all(&worker->deferred));
}

void worker_defer(struct worker *worker, struct worker_task *task) {
    task_chain_add(&worker->deferred, &task->link);
}

static void on_wakeup(uv_async_t *wakeup) {
    struct worker *worker = CONTAINER_OF(wakeup, struct worker, wakeup);
    worker->input_count++;
    run_tasks(worker, task_queue_take_all(&worker->posted));
}

void worker_post(struct worker *worker, struct worker_task *task) {
    if (task_queue_push(&worker->posted, &task->link)) worker_wake(worker);
}

void worker_wake(void *worker) {
    uv_async_send(&((struct worker *)worker)->wakeup);
}

bool worker_load(void *worker, struct load *load) {
    struct worker *own = worker;
    if (load_start(load, own->store, own->index)) return true;
    pending_loads_add(&own->loads, load, clock_now_ms());
    return false;
}

void worker_note_reads(struct worker *worker) {
    worker->loads.has_news = true;
    worker_wake(worker);
}

/* Waking the loop is all that it is for. */
static void on_alarm(uv_timer_t *alarm) {
    CONTAINER_OF(alarm, struct worker, alarm)->alarm_ms = UINT64_MAX;
}

/* An alarm that rings too early is harmless, so one that is set is only ever made earlier. */
static void set_alarm(struct worker *worker, uint64_t at_ms, uint64_t now_ms) {
    if (at_ms >= worker->alarm_ms) return;
    worker->alarm_ms = at_ms;
    uv_update_time(&worker->loop);
    uv_timer_start(&worker->alarm, on_alarm, at_ms - MIN_OF(at_ms, now_ms), 0);
}

/* While it is active, the loop polls without waiting. */
static void on_no_wait(uv_idle_t *no_wait) {
    (void)no_wait;
}

/* The worker's output waits until the loop finds no more input, and then leaves a few links at a
 * time between polls. So a busy worker makes fewer, larger writes and wake-ups. A worker that woke
 * for just one thing is not busy. */
static void send_at_lull(struct worker *worker) {
    bool is_holding = worker->send_by_ns;
    bool is_lull = worker->input_count <= (is_holding ? 0 : 1);
    worker->input_count = 0;
    if (!dataplane_worker_has_output(worker->data_worker)) return;
    if (is_holding && clock_now_ns() >= worker->send_by_ns)
        dataplane_worker_send(worker->data_worker, UINT32_MAX);
    else if (is_lull)
        dataplane_worker_send(worker->data_worker, LINKS_PER_LULL);

    if (dataplane_worker_has_output(worker->data_worker) == is_holding) return;
    worker->send_by_ns = is_holding ? 0 : clock_now_ns() + LONGEST_HOLD_NS;
    if (is_holding)
        uv_idle_stop(&worker->no_wait);
    else
        uv_idle_start(&worker->no_wait, on_no_wait);
}

/* While upkeep is behind, it gets as long as the turn before it took. So it keeps up with a busy
 * worker, and adds little to the wait for one that is not. */
static void maintain(struct worker *worker, uint64_t now_ms) {
    uint64_t now_ns = clock_now_ns();
    uint64_t turn_ns = worker->behind_since_ns ? now_ns - worker->behind_since_ns : 0;
    uint64_t until_ns = now_ns + MIN_OF(turn_ns, (uint64_t)LONGEST_UPKEEP_NS);
    do {
        worker->maintain_ms = store_maintain(worker->store, worker->index, now_ms);
        now_ns = clock_now_ns();
    } while (worker->maintain_ms <= now_ms && now_ns < until_ns);
    worker->behind_since_ns = worker->maintain_ms <= now_ms ? now_ns : 0;
}

static void finish_store_job(struct worker_task *task, struct worker *worker) {
    (void)task;
    store_finish_job(worker->store);
    worker->maintain_ms = 0;
}

static void run_store_job(void *context) {
    struct worker *worker = context;
    if (store_run_job(worker->store)) heap_trim();
    worker_post(worker, &worker->job_done);
}

void worker_start_store_job(struct worker *worker) {
    worker->job_done.run = finish_store_job;
    job_thread_run(&worker->jobs, run_store_job, worker);
}

static void on_before_wait(uv_prepare_t *before_wait) {
    struct worker *worker = CONTAINER_OF(before_wait, struct worker, before_wait);
    uint64_t now_ms = 0;
    uint64_t turn_ms = 0;
    if (UNLIKELY(pending_loads_due_ms(&worker->loads) != UINT64_MAX))
        pending_loads_finish(&worker->loads, worker->data_worker, clock_now_ms());
    do {
        run_deferred(worker);
        now_ms = clock_now_ms();
        turn_ms = dataplane_worker_turn(worker->data_worker, now_ms);
    } while (!task_chain_is_empty(&worker->deferred));
    send_at_lull(worker);
    if (UNLIKELY(now_ms >= worker->maintain_ms)) maintain(worker, now_ms);
    turn_ms = MIN_OF(turn_ms, pending_loads_due_ms(&worker->loads));
    set_alarm(worker, MIN_OF(turn_ms, worker->maintain_ms), now_ms);
}

int worker_init(struct worker *worker, uint32_t index, struct store *store) {
    *worker = (struct worker){.index = index, .store = store, .alarm_ms = UINT64_MAX};
    int error = uv_loop_init(&worker->loop);
    if (error) return error;
    CHECK(uv_async_init(&worker->loop, &worker->wakeup, on_wakeup) == 0);
    uv_timer_init(&worker->loop, &worker->alarm);
    uv_idle_init(&worker->loop, &worker->no_wait);
    uv_prepare_init(&worker->loop, &worker->before_wait);
    return 0;
}

static void *run_loop(void *context) {
    struct worker *worker = context;
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    return NULL;
}

int worker_start(struct worker *worker) {
    uv_prepare_start(&worker->before_wait, on_before_wait);
    int error = pthread_create(&worker->thread, NULL, run_loop, worker);
    worker->is_running = !error;
    if (!error) pthread_setname_np(worker->thread, "worker");
    return -error;
}

/* The wakeup stays open until the loop is closed, since other workers may still use it. */
static void stop_turning(struct worker_task *task, struct worker *worker) {
    (void)task;
    while (!task_chain_is_empty(&worker->deferred)) run_deferred(worker);
    job_thread_stop(&worker->jobs);
    uv_close((uv_handle_t *)&worker->before_wait, NULL);
    uv_close((uv_handle_t *)&worker->alarm, NULL);
    uv_close((uv_handle_t *)&worker->no_wait, NULL);
    uv_unref((uv_handle_t *)&worker->wakeup);
}

void worker_stop(struct worker *worker) {
    worker->stop.run = stop_turning;
    worker_post(worker, &worker->stop);
    if (worker->is_running)
        pthread_join(worker->thread, NULL);
    else
        run_loop(worker);
}

void worker_destroy(struct worker *worker) {
    pending_loads_free(&worker->loads);
    uv_close((uv_handle_t *)&worker->wakeup, NULL);
    run_loop(worker);
    CHECK(uv_loop_close(&worker->loop) == 0);
}
