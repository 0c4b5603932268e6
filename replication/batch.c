/* A batch runs in waves. A wave issues requests in order until one may not overlap those in flight,
 * and the next wave starts when all have come back. A request that was bounced is simply still
 * unissued, so retries keep their order too. Requests served here and at once are never in flight,
 * so outside a cluster a batch is one wave. */
#include "replication/batch_internal.h"
#include "replication/forward.h"
#include "replication/vnode.h"
#include "replication/wave.h"

enum {
    FIRST_JOBS = 4,
    FRUGAL_JOBS = 64, /* in a batch or a wave, while memory is short */
    MOST_GUESSED_BYTES = 64 << 10,
    SLOW_AFTER_MS = 10,
    PROMPT_WAVES = 3, /* that may fail before the batch pauses between them */
    LONGEST_PAUSE_SHIFT = 5,
    BRIEF_WAIT_MS = 100,
};

COLD static bool grow(struct batch *batch) {
    bool is_tight = budget_is_tight(batch->lane->share.budget);
    if (batch->count >= (is_tight ? FRUGAL_JOBS : BATCH_MAX_REQUESTS)) return false;
    batch->capacity = batch->capacity ? 2 * batch->capacity : FIRST_JOBS;
    batch->jobs = must_realloc(batch->jobs, batch->capacity, sizeof *batch->jobs);
    return true;
}

struct request *batch_next(struct batch *batch) {
    if (UNLIKELY(batch->count == batch->capacity) && !grow(batch)) return NULL;
    return &batch->jobs[batch->count].request;
}

static bool has_key(const struct request *request) {
    return request->op != OP_NONE && request->op != OP_FLUSH;
}

static void prefetch_index(struct dataplane_worker *lane, struct job *job) {
    const struct key *key = &job->request.key;
    bool is_here = !lane->readable || lane->readable[key->vnode];
    if (is_here) prefetch_add(&lane->prefetcher, lane->store, key);
    if (!lane->ring || (is_here && !job_is_write(job))) return;
    prefetch(&lane->ring->current[key->vnode].count);
    if (is_here && lane->index < lane->owner_count) vnode_prefetch(lane, key->vnode);
}

void batch_add(struct batch *batch, struct request *request) {
    struct dataplane_worker *lane = batch->lane;
    struct job *job = CONTAINER_OF(request, struct job, request);
    batch->count++;
    job->state = JOB_READY;
    job->bounces = 0;
    job->needs_write = false;
    job->credit = 0;
    job->room_bytes = 0;
    job->deadline_ms = 0;
    job->turn = lane->prefetcher.added;
    if (!has_key(request)) return;
    if (!request_is_read(request)) {
        batch->last_write = batch->count;
        batch->value_bytes += request->value_size;
    }
    struct key *key = &request->key;
    const struct dataplane_config *config = lane->config;
    key->hash = store_hash(lane->store, key->data, key->size);
    key->vnode = config->clustered
                     ? ring_vnode_of(key->data, key->size, config->hash_tag, config->vnodes)
                     : (uint16_t)(((key->hash >> 32) * config->vnodes) >> 32);
    prefetch_index(lane, job);
}

static void tell_host(struct batch *batch, const struct job *job, const struct result *result) {
    batch->paused = !batch->host->answer(batch->context, batch->answered++, &job->request, result);
}

static void answer(struct batch *batch, const struct job *job, const struct result *result) {
    batch->idle_waves = 0;
    batch->moved_ms = batch->lane->now_ms;
    tell_host(batch, job, result);
}

/* The job's result is complete, and it holds whatever bytes the result has. */
static void mark_done(struct batch *batch, struct job *job) {
    job->state = JOB_DONE;
    batch->idle_waves = 0;
    stage_add(&batch->stage, job);
}

NOINLINE FLATTEN static void stage(struct batch *batch, struct job *job,
                                   const struct result *result) {
    stage_copy(&batch->stage, job, result);
    mark_done(batch, job);
}

static void answer_staged(struct batch *batch) {
    while (batch->stage.count && !batch->paused) {
        struct job *job = &batch->jobs[batch->answered];
        if (job->state != JOB_DONE) return;
        answer(batch, job, stage_read(&batch->stage, job));
        stage_remove(&batch->stage, job);
    }
}

static bool is_next(const struct batch *batch, const struct job *job) {
    return job == &batch->jobs[batch->answered];
}

static inline void deliver(struct batch *batch, struct job *job, const struct result *result) {
    if (is_next(batch, job))
        answer(batch, job, result);
    else
        stage(batch, job, result);
}

/* Waiting is pointless once the node has had no lease for as long as a request may wait. */
static bool is_hopeless(const struct batch *batch, const struct job *job) {
    const struct dataplane_worker *lane = batch->lane;
    return batch->timed_out || lane->now_ms >= job->deadline_ms ||
           lane->now_ms >= lane->leased_to_ms + lane->config->request_timeout_ms;
}

COLD static void give_up(struct batch *batch, struct job *job) {
    batch->timed_out |= batch->lane->now_ms >= job->deadline_ms;
    lane_count(batch->lane, COUNTER_REQUEST_TIMEOUTS, !batch->spreads_flush);
    bool read = request_is_read(&job->request);
    job->result = (struct result){.status = read ? STATUS_MISS : STATUS_UNAVAILABLE};
    mark_done(batch, job);
}

static void land(struct batch *batch) {
    if (!--batch->in_flight && !batch->running) batch_make_ready(batch);
}

/* The job is to be tried again with room for a value of this size, if that is more than it had. */
static void defer(struct job *job, uint32_t size) {
    job->state = JOB_READY;
    job->deadline_ms = 0;
    job->room_bytes = MAX_OF(job->room_bytes, size);
}

void batch_take_back(struct job *job) {
    struct batch *batch = job->batch;
    if (UNLIKELY(job->room_bytes)) stage_release(&batch->stage, job);
    job->state = JOB_READY;
    if (job->outcome == JOB_BOUNCED) job->bounces++;
    if (job->outcome == JOB_DEFERRED) defer(job, job->result.value.size);
    if (job->outcome == JOB_ANSWERED && job->result.status != STATUS_UNAVAILABLE)
        mark_done(batch, job);
    else if (job->outcome == JOB_ANSWERED ||
             (job->outcome == JOB_BOUNCED && is_hopeless(batch, job)))
        give_up(batch, job);
    land(batch);
}

/* A read can be made again, so its value need not be kept. A write has had room set aside. */
static bool can_keep(const struct batch *batch, const struct job *job,
                     const struct result *result) {
    uint32_t size = result->value.size;
    return LIKELY(!budget_is_tight(batch->stage.share->budget)) ||
           !(result->marks & RESULT_BYTES) || size <= job->room_bytes || job_is_write(job) ||
           stage_has_room(&batch->stage, size, is_next(batch, job));
}

void batch_take_reply(struct job *job, const struct result *result) {
    struct batch *batch = job->batch;
    if (UNLIKELY(job->room_bytes)) stage_release(&batch->stage, job);
    if (UNLIKELY(result->status == STATUS_NEEDS_WRITE)) {
        job->state = JOB_READY;
        job->needs_write = true;
    } else if (UNLIKELY(result->status == STATUS_UNAVAILABLE)) {
        give_up(batch, job);
    } else if (can_keep(batch, job, result)) {
        stage(batch, job, result);
    } else {
        defer(job, result->value.size);
    }
    land(batch);
}

static void launch(struct batch *batch, struct wave *wave, struct job *job) {
    struct dataplane_worker *lane = batch->lane;
    wave_add(wave, lane, job, !batch->in_flight);
    if (UNLIKELY(job->room_bytes)) stage_reserve(&batch->stage, job);
    batch->in_flight++;
    job->state = JOB_IN_FLIGHT;
    job->batch = batch;
    job->origin = (uint8_t)lane->index;
    job->result.value.blob = NULL;
}

/* What to set aside for the value that a write returns, before its primary has said. */
static uint32_t guess_size(const struct batch *batch, const struct job *job) {
    uint32_t own_size = lane_peek_size(batch->lane, &job->request.key);
    if (own_size) return own_size;
    uint32_t bytes = (batch->frugal ? STAGE_FREE_BYTES : STAGE_FULL_BYTES) / batch->count;
    return MIN_OF(bytes, (uint32_t)MOST_GUESSED_BYTES);
}

/* Whether there is memory for the value that the job may return. If the job is to leave, that much
 * will be set aside. */
NOINLINE static bool find_room(struct batch *batch, struct job *job, bool is_here) {
    const struct stage *stage = &batch->stage;
    if (job->request.op != OP_GET || !(job->request.options & REQUEST_VALUE)) return true;
    if (!is_here && !job->room_bytes && job_is_write(job)) job->room_bytes = guess_size(batch, job);
    uint32_t size = is_here ? lane_peek_size(batch->lane, &job->request.key) : job->room_bytes;
    if (!is_next(batch, job))
        return stage->bytes + stage->reserved_bytes < STAGE_FULL_BYTES &&
               stage_has_room(stage, size, false);
    batch->starved = !stage_has_room(stage, size, true);
    return !batch->starved;
}

static bool has_starved_too_long(const struct batch *batch) {
    const struct dataplane_worker *lane = batch->lane;
    return batch->timed_out || lane->now_ms >= batch->moved_ms + lane->config->request_timeout_ms;
}

/* Returns false if the request needs a write instead. */
static inline bool read_here(struct batch *batch, struct job *job) {
    struct dataplane_worker *lane = batch->lane;
    const struct key *key = &job->request.key;
    struct result result;
    store_lock(lane->store, key->vnode);
    store_read(lane->store, &job->request, lane->now_ms, &result);
    job->needs_write = result.status == STATUS_NEEDS_WRITE;
    if (LIKELY(!job->needs_write)) deliver(batch, job, &result);
    store_unlock(lane->store, key->vnode);
    if (result.marks & RESULT_TOUCH_NOTICE) forward_touch_notice(lane, key);
    return !job->needs_write;
}

COLD static void flush_alone(const struct dataplane_worker *lane, int32_t delay_s) {
    uint64_t at_ms = lane->now_ms + (uint64_t)MAX_OF(delay_s, 0) * 1000;
    for (uint32_t vnode = 0; vnode < lane->config->vnodes; vnode++) {
        store_lock(lane->store, vnode);
        store_flush(lane->store, vnode, at_ms, lane->now_ms);
        store_unlock(lane->store, vnode);
    }
}

static void issue_alone(struct batch *batch, struct store *store, struct job *job) {
    struct request *request = &job->request;
    struct dataplane_worker *lane = batch->lane;
    if (UNLIKELY(!has_key(request))) {
        if (request->op == OP_FLUSH) flush_alone(lane, request->ttl_s);
        tell_host(batch, job, &(struct result){.status = STATUS_OK});
        return;
    }
    lane_reach(lane, job->turn, &request->key);
    uint16_t vnode = request->key.vnode;
    struct result result;
    bool reads = request_is_read(request);
    store_lock(store, vnode);
    if (reads) store_read(store, request, lane->now_ms, &result);
    if (!reads || result.status == STATUS_NEEDS_WRITE)
        store_write(store, request, lane->now_ms, &result, NULL);
    tell_host(batch, job, &result);
    store_unlock(store, vnode);
}

/* The next request to be answered is tried again only when its whole wave has come back, so no
 * other may outwait it. */
static uint64_t choose_deadline(const struct batch *batch) {
    const struct dataplane_worker *lane = batch->lane;
    uint64_t deadline_ms = batch->jobs[batch->answered].deadline_ms;
    if (batch->timed_out) return lane->now_ms + BRIEF_WAIT_MS;
    if (deadline_ms && batch->jobs[batch->answered].state != JOB_DONE) return deadline_ms;
    return batch->moved_ms + lane->config->request_timeout_ms;
}

/* Sends the job to whoever can serve it, if anyone can. */
static void send_away(struct batch *batch, struct wave *wave, struct job *job) {
    struct dataplane_worker *lane = batch->lane;

    if (!job->deadline_ms) job->deadline_ms = choose_deadline(batch);
    if (job_is_write(job)) {
        job->born_ms = batch->started_ms;
        job->start_by_ms = job->deadline_ms;
        job->credit = (uint8_t)credit_kind_of_write(batch->value_bytes);
        launch(batch, wave, job);
        if (job->request.op == OP_FLUSH && !batch->spreads_flush)
            batch_spread_flush(job);
        else
            job_submit(lane, job);
    } else {
        struct link *link = forward_pick_reader(lane, job->request.key.vnode, job->bounces);
        if (!link) return;
        launch(batch, wave, job);
        forward_read(link, job, batch->frugal);
    }
}

/* Returns whether the wave may go on past the job. */
static bool issue(struct batch *batch, struct wave *wave, struct job *job) {
    bool is_last_write = job + 1 == &batch->jobs[batch->last_write];
    if (batch->in_flight && !wave_admits(wave, batch->lane, job, is_last_write)) return false;
    if (job->request.op == OP_NONE) {
        deliver(batch, job, &(struct result){.status = STATUS_OK});
        return true;
    }
    batch->lane->served_ms = batch->lane->now_ms;
    if (!job_is_write(job) && lane_may_read(batch->lane, job->request.key.vnode)) {
        if (UNLIKELY(batch->frugal) && !find_room(batch, job, true)) return false;
        if (read_here(batch, job)) return true;
        if (batch->in_flight) return false;
    }
    if (UNLIKELY(batch->frugal || job->room_bytes || job_fetches(job)) &&
        (batch->in_flight >= (batch->frugal ? FRUGAL_JOBS : BATCH_MAX_REQUESTS) ||
         !find_room(batch, job, false)))
        return false;
    send_away(batch, wave, job);
    bool was_deferred = !job->deadline_ms;
    if (job->state == JOB_READY && !was_deferred && is_hopeless(batch, job)) give_up(batch, job);
    return job->state != JOB_READY;
}

/* Returns false if a request could not be issued although none is in flight. */
static bool run_wave(struct batch *batch) {
    struct dataplane_worker *lane = batch->lane;

    struct wave wave = {0};
    bool goes_on = true;
    lane->wave++;
    for (uint32_t i = batch->answered; i < batch->count && goes_on && !batch->paused; i++) {
        struct job *job = &batch->jobs[i];
        if (job->state == JOB_DONE) continue;
        lane_reach(lane, job->turn, &job->request.key);
        if (batch->stage.bytes >= STAGE_FULL_BYTES && i != batch->answered) break;
        goes_on = issue(batch, &wave, job);
    }
    lane->wave++;
    batch->idle_waves++;
    return goes_on || batch->in_flight;
}

NOINLINE FLATTEN static enum batch_state run_in_cluster(struct batch *batch) {
    const struct dataplane_worker *lane = batch->lane;
    for (bool stuck = false;;) {
        uint32_t answered = batch->answered;
        answer_staged(batch);
        if (batch->paused) return BATCH_PAUSED;
        if (batch->answered == batch->count) return BATCH_DONE;
        if (batch->in_flight) {
            batch_sleep(batch, lane->now_ms + SLOW_AFTER_MS);
            return BATCH_WAITING;
        }
        bool bounced = batch->idle_waves >= PROMPT_WAVES && !batch->rested;
        batch->rested = (stuck && answered == batch->answered) || bounced;
        if (batch->rested) {
            uint32_t shift = MIN_OF(batch->idle_waves, (uint32_t)LONGEST_PAUSE_SHIFT);
            batch_sleep(batch, lane->now_ms + (1U << shift));
            return BATCH_WAITING;
        }
        stuck = !run_wave(batch);
        if (LIKELY(!batch->starved)) continue;
        batch->starved = stuck = false;
        batch->idle_waves = 0;
        if (!has_starved_too_long(batch)) return BATCH_STARVED;
        give_up(batch, &batch->jobs[batch->answered]);
        batch->timed_out = true;
    }
}

NOINLINE FLATTEN static enum batch_state run_alone(struct batch *batch) {
    struct store *store = batch->lane->store;
    const struct job *end = &batch->jobs[batch->count];
    for (struct job *job = &batch->jobs[batch->answered]; job < end && !batch->paused; job++)
        issue_alone(batch, store, job);
    return batch->paused ? BATCH_PAUSED : BATCH_DONE;
}

COLD static enum batch_state run_alone_frugally(struct batch *batch) {
    while (batch->answered < batch->count && !batch->paused) {
        struct job *job = &batch->jobs[batch->answered];
        if (find_room(batch, job, true)) {
            issue_alone(batch, batch->lane->store, job);
            batch->moved_ms = batch->lane->now_ms;
            continue;
        }
        if (!has_starved_too_long(batch)) return BATCH_STARVED;
        give_up(batch, job);
        batch->timed_out = true;
        answer_staged(batch);
    }
    return batch->paused ? BATCH_PAUSED : BATCH_DONE;
}

/* The time that a client takes to read its replies is no wait of ours. */
static void restart_deadlines(struct batch *batch) {
    for (uint32_t i = batch->answered; i < batch->count; i++)
        if (batch->jobs[i].state == JOB_READY) batch->jobs[i].deadline_ms = 0;
}

enum batch_state batch_run(struct batch *batch, uint64_t now_ms) {
    struct dataplane_worker *lane = batch->lane;
    lane_observe(lane, now_ms);

    if (UNLIKELY(batch->paused) && lane->ring) restart_deadlines(batch);
    if (batch->paused || !batch->moved_ms) batch->moved_ms = batch->started_ms = lane->now_ms;
    batch->frugal = budget_is_tight(lane->share.budget);
    batch->paused = batch->ready = false;
    batch->wake_ms = UINT64_MAX;
    batch->running = true;
    enum batch_state state = lane->config->clustered ? run_in_cluster(batch)
                             : batch->frugal         ? run_alone_frugally(batch)
                                                     : run_alone(batch);
    batch->running = false;
    if (state != BATCH_DONE) return state;
    batch->count = batch->answered = batch->last_write = 0;
    batch->moved_ms = batch->value_bytes = batch->idle_waves = 0;
    batch->timed_out = batch->slow = batch->rested = false;
    return BATCH_DONE;
}

bool batch_has_writes(const struct batch *batch) {
    return batch->last_write;
}

bool batch_is_slow(const struct batch *batch) {
    return batch->slow;
}

size_t batch_count_own_bytes(const struct batch *batch) {
    return sizeof *batch + batch->capacity * sizeof *batch->jobs +
           stage_count_own_bytes(&batch->stage);
}
