/* A batch issues its requests in groups. A group takes requests in order until one may not overlap
 * those in flight, and the next group starts when all have come back. A request that is to be
 * retried is simply still unissued, so retries keep their order too.
 *
 * A request that this worker can serve is never in flight unless the store parks it. Outside a
 * cluster that is every request. */
#include "replication/copies/lifetime.h"
#include "replication/dispatch/batch_flush.h"
#include "replication/dispatch/batch_pool.h"
#include "replication/dispatch/batch_results.h"
#include "replication/dispatch/forward.h"
#include "replication/dispatch/route.h"

enum {
    FIRST_JOBS = 4,
    FRUGAL_JOBS = 64, /* in a batch or a group, while memory is short */
    MOST_GUESSED_BYTES = 64 << 10,
    PROMPT_GROUPS = 3, /* that may fail before the batch pauses between them */
    LONGEST_PAUSE_SHIFT = 5,
};

COLD static bool grow(struct batch *batch) {
    bool is_tight = budget_is_tight(batch->core->share.budget);
    if (batch->count >= (is_tight ? FRUGAL_JOBS : BATCH_MAX_REQUESTS)) return false;
    CHECK(!batch->in_flight);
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

static inline void place_key(const struct worker_core *core, struct job *job) {
    struct key *key = &job->request.key;
    job->hash_tag = core->hash_tag;
    key->vnode = ring_vnode_of(key->data, key->size, core->hash_tag, core->config->vnodes);
}

static void prefetch_in_cluster(const struct batch *batch, const struct job *job) {
    struct worker_core *core = batch->core;
    const struct key *key = &job->request.key;
    prefetch(issue_marks_find(&batch->pool->marks, key));
    if (request_is_read(&job->request)) {
        if (core->readable[key->vnode])
            prefetch_add(&core->prefetcher, core->store, key);
        else
            prefetch(&core->routes[key->vnode]);
    } else if (core_owner_of(core, key->vnode) == core->index &&
               core_is_named_primary(core, key->vnode)) {
        prefetch_add(&core->prefetcher, core->store, key);
        copies_prefetch(batch->pool->primary->copies, key->vnode, true);
    }
}

void batch_add(struct batch *batch, struct request *request) {
    struct worker_core *core = batch->core;
    struct job *job = CONTAINER_OF(request, struct job, request);
    batch->count++;
    job->needs_write = job->is_unreadable = job->is_parked = false;
    job->client.state = JOB_READY;
    job->client.retries = job->client.unreadable_copies = 0;
    job->room_bytes = 0;
    job->deadline_ms = 0;
    job->client.turn = core->prefetcher.added;
    if (UNLIKELY(!has_key(request))) {
        job->hash_tag = core->hash_tag;
        return;
    }
    if (!request_is_read(request)) {
        batch->last_write = batch->count;
        batch->value_bytes += request->value_size;
    }
    struct key *key = &request->key;
    key->hash = store_hash(core->store, key->data, key->size);
    if (core->is_alone) { /* if no other process need agree on the vnode, one hash will do */
        uint32_t vnodes = core->config->vnodes;
        key->vnode = core->config->has_lasting_vnodes
                         ? ring_vnode_of(key->data, key->size, (struct hash_tag){0}, vnodes)
                         : (uint16_t)(((key->hash >> 32) * vnodes) >> 32);
        prefetch_add(&core->prefetcher, core->store, key);
    } else {
        place_key(core, job);
        prefetch_in_cluster(batch, job);
    }
}

/* A gateway learns how keys are placed from its ring, which may come after the requests. */
COLD static void place_keys_again(struct batch *batch) {
    for (struct job *job = batch->jobs + batch->answered; job < batch->jobs + batch->count; job++) {
        if (job->client.state != JOB_READY) continue;
        job->hash_tag = batch->core->hash_tag;
        if (has_key(&job->request)) place_key(batch->core, job);
    }
}

/* Whether this worker may run the request against its store, with no word to anyone else. */
static inline bool is_local(const struct worker_core *core, const struct job *job) {
    if (core->is_alone) return job->request.op != OP_FLUSH || job->request.key.data;
    return !job_is_write(job) && !job->is_unreadable && core_may_read(core, job->request.key.vnode);
}

/* Returns whether it was a write that has waited, as for a disk, and has filled `late`. A store
 * that never evicts has no disk, and would keep its reserve from a write with a record. */
static inline bool ask_store(const struct batch *batch, const struct request *request,
                             struct result *result, struct record *late) {
    const struct worker_core *core = batch->core;
    if (request_is_read(request)) {
        store_read(core->store, request, core->now_ms, result);
        if (LIKELY(result->status != STATUS_NEEDS_WRITE) || !core->is_alone) return false;
    } else if (UNLIKELY(request->op == OP_FLUSH)) {
        uint64_t at_ms = batch->started_ms + (uint64_t)MAX_OF(request->ttl_s, 0) * 1000;
        store_flush(core->store, request->key.vnode, at_ms, core->now_ms);
        *result = (struct result){.status = STATUS_OK};
        return false;
    }
    bool is_late = UNLIKELY(core->now_ms - batch->started_ms > LIFETIME_SLACK_MS) &&
                   !core->config->never_evicts;
    store_write(core->store, request, core->now_ms, result, is_late ? late : NULL);
    return is_late;
}

/* Runs a local request, and answers or stages it. Returns false if it is parked, or has turned out
 * to need the primary or another copy. */
static inline bool run_here(struct batch *batch, struct job *job, bool is_next) {
    struct worker_core *core = batch->core;
    const struct key *key = &job->request.key;
    struct result result;
    struct record record;
    bool is_late;
    for (;;) {
        store_lock(core->store, key->vnode);
        is_late = ask_store(batch, &job->request, &result, &record);
        if (LIKELY(result.status < STATUS_NEEDS_WRITE)) break;
        if (core_sends_elsewhere(core, key->vnode, &result))
            job_note_unreadable(core, job, core->ring->self);
        if (result.status == STATUS_MISS) break;
        store_unlock(core->store, key->vnode);
        job->needs_write |= result.status == STATUS_NEEDS_WRITE;
        if (result.status != STATUS_PARKED || !job_load(core, job, result.load)) return false;
    }
    if (is_next)
        batch_tell_host(batch, job, &result);
    else
        batch_stage(batch, job, &result);
    if (UNLIKELY(is_late))
        lifetime_backdate(core->store, &job->request, &result, core->now_ms - batch->started_ms,
                          core->now_ms, &record);
    store_unlock(core->store, key->vnode);
    if (UNLIKELY(job->request.load)) job_drop_load(job);
    if (UNLIKELY(result.marks & RESULT_TOUCH_NOTICE)) forward_touch_notice(batch->pool->links, key);
    return true;
}

/* The short cut: while the next requests are local, nothing can overlap or wait for its turn. */
NOINLINE FLATTEN static void answer_local_run(struct batch *batch) {
    struct worker_core *core = batch->core;
    struct job *first = &batch->jobs[batch->answered];
    struct job *job = first;
    for (const struct job *end = &batch->jobs[batch->count]; job < end && !batch->paused; job++) {
        if (UNLIKELY(job->request.op == OP_NONE)) {
            batch_tell_host(batch, job, &(struct result){.status = STATUS_OK});
            continue;
        }
        if (!is_local(core, job)) break;
        core_reach(core, job->client.turn, &job->request.key);
        if (UNLIKELY(!run_here(batch, job, true))) break;
    }
    if (job == first) return;
    core->served_ms = core->now_ms;
    batch_note_progress(batch);
}

/* What to set aside for the value that a write returns, before its primary has said. */
static uint32_t guess_size(const struct batch *batch, const struct job *job) {
    uint32_t own_size = core_peek_size(batch->core, &job->request.key);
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
    uint32_t size = is_here ? core_peek_size(batch->core, &job->request.key) : job->room_bytes;
    if (!batch_is_next(batch, job))
        return stage->bytes + stage->reserved_bytes < STAGE_FULL_BYTES &&
               stage_has_room(stage, size, false);
    batch->starved = !stage_has_room(stage, size, true);
    return !batch->starved;
}

/* The next request to be answered is tried again only when its whole group has come back, so no
 * other may outwait it. */
static uint64_t choose_deadline(const struct batch *batch) {
    const struct worker_core *core = batch->core;
    const struct job *next = &batch->jobs[batch->answered];
    if (batch->timed_out) return core->now_ms + BRIEF_WAIT_MS;
    if (next->deadline_ms && next->client.state != JOB_DONE) return next->deadline_ms;
    return batch->moved_ms + core->config->request_timeout_ms;
}

static void launch(struct batch *batch, struct issue_group *group, struct job *job) {
    CHECK(job->client.state == JOB_READY && job->deadline_ms);
    issue_group_add(group, job, !batch->in_flight);
    if (UNLIKELY(job->room_bytes)) stage_reserve(&batch->stage, job);
    batch->in_flight++;
    job->client.state = JOB_IN_FLIGHT;
    job->client.batch = batch;
    job->origin = (uint8_t)batch->core->index;
    job->link = NULL;
    job->done = batch_take_back;
    job->result.value.blob = NULL;
}

/* Returns whether later requests may be issued meanwhile. A local write could overtake another. */
COLD static bool park(struct batch *batch, struct issue_group *group, struct job *job) {
    if (!job->deadline_ms) job->deadline_ms = choose_deadline(batch);
    job->room_bytes = MAX_OF(job->room_bytes, job->request.load->bytes);
    launch(batch, group, job);
    job_queue_push(&batch->pool->parked, job);
    core_want_tick(batch->core);
    if (batch->stage.reserved_bytes >= STAGE_FULL_BYTES) return false;
    return !job_is_write(job) && !(job->request.options & ~(unsigned)PLAIN_READ_OPTIONS);
}

/* Sends the job to whoever can serve it, if anyone can. */
static void send_away(struct batch *batch, struct issue_group *group, struct job *job) {
    if (!job->deadline_ms) job->deadline_ms = choose_deadline(batch);
    if (job_is_write(job)) {
        job->born_ms = batch->started_ms;
        job->start_by_ms = job->deadline_ms;
        job->credit = (uint8_t)credit_kind_of_write(batch->value_bytes);
        launch(batch, group, job);
        if (job->request.op == OP_FLUSH && !batch->spreads_flush)
            batch_spread_flush(job);
        else
            route_write(batch->pool->primary, job);
    } else if (UNLIKELY(job->client.unreadable_copies) && !job_may_be_readable(batch->core, job)) {
        batch_stage(batch, job, &(struct result){.status = STATUS_MISS});
    } else {
        struct link *link =
            forward_pick_reader(batch->pool->links, job->request.key.vnode, job->client.retries);
        if (!link) return;
        launch(batch, group, job);
        forward_read(link, job, batch->frugal);
    }
}

/* Returns whether the group may go on past the job. */
static bool issue(struct batch *batch, struct issue_group *group, struct job *job) {
    struct worker_core *core = batch->core;
    if (UNLIKELY(job->is_parked)) return park(batch, group, job);
    bool is_last_write = job + 1 == &batch->jobs[batch->last_write];
    if (batch->in_flight && !issue_group_admits(group, job, is_last_write)) return false;
    bool is_next = batch_is_next(batch, job);
    if (job->request.op == OP_NONE) {
        batch_stage(batch, job, &(struct result){.status = STATUS_OK});
        return true;
    }
    core->served_ms = core->now_ms;
    if (is_local(core, job)) {
        if (UNLIKELY(batch->frugal) && !find_room(batch, job, true)) return false;
        if (run_here(batch, job, is_next)) {
            if (is_next) batch_note_progress(batch);
            return true;
        }
        if (job->is_parked) return park(batch, group, job);
        if (batch->in_flight && job->needs_write) return false;
    }
    if (UNLIKELY(batch->frugal || job->room_bytes || job_fetches(job)) &&
        (batch->in_flight >= (batch->frugal ? FRUGAL_JOBS : BATCH_MAX_REQUESTS) ||
         !find_room(batch, job, false)))
        return false;
    if (UNLIKELY(!hash_tag_equal(job->hash_tag, core->hash_tag)) && !core->is_alone) {
        place_keys_again(batch);
        return false;
    }
    send_away(batch, group, job);
    bool is_unissued = job->client.state == JOB_READY;
    bool was_deferred = !job->deadline_ms;
    if (is_unissued && !was_deferred && batch_is_hopeless(batch, job)) batch_give_up(batch, job);
    return job->client.state != JOB_READY;
}

/* Returns false if a request could not be issued although none is in flight. */
NOINLINE FLATTEN static bool issue_next_group(struct batch *batch) {
    struct worker_core *core = batch->core;
    core_begin_group(core);
    struct issue_group group = {.marks = &batch->pool->marks, .number = core->group};
    bool goes_on = true;
    for (uint32_t i = batch->answered; i < batch->count && goes_on && !batch->paused; i++) {
        struct job *job = &batch->jobs[i];
        if (job->client.state == JOB_DONE) continue;
        core_reach(core, job->client.turn, &job->request.key);
        if (batch->stage.bytes >= STAGE_FULL_BYTES && i != batch->answered) break;
        goes_on = issue(batch, &group, job);
    }
    core_end_group(core);
    batch->idle_groups++;
    return goes_on || batch->in_flight;
}

static bool has_starved_too_long(const struct batch *batch) {
    const struct worker_core *core = batch->core;
    return batch->timed_out || core->now_ms >= batch->moved_ms + core->config->request_timeout_ms;
}

FLATTEN static enum batch_state run_until_blocked(struct batch *batch) {
    const struct worker_core *core = batch->core;
    for (bool is_stuck = false;;) {
        uint32_t answered = batch->answered;
        batch_answer_staged(batch);
        if (batch->answered < batch->count && !batch->in_flight && !batch->stage.count &&
            !batch->frugal)
            answer_local_run(batch);
        if (batch->paused) return BATCH_PAUSED;
        if (batch->answered == batch->count) return BATCH_DONE;
        if (batch->in_flight) {
            batch_sleep(batch, core->now_ms + BATCH_SLOW_MS);
            return BATCH_WAITING;
        }
        bool keeps_failing = batch->idle_groups >= PROMPT_GROUPS && !batch->rested;
        batch->rested = ((is_stuck && answered == batch->answered) || keeps_failing) &&
                        !batch->jobs[batch->answered].is_parked;
        if (batch->rested) {
            uint32_t shift = MIN_OF(batch->idle_groups, (uint32_t)LONGEST_PAUSE_SHIFT);
            batch_sleep(batch, core->now_ms + (1U << shift));
            return BATCH_WAITING;
        }
        is_stuck = !issue_next_group(batch);
        if (LIKELY(!batch->starved)) continue;
        batch->starved = is_stuck = false;
        batch->idle_groups = 0;
        if (!has_starved_too_long(batch)) return BATCH_STARVED;
        batch_give_up(batch, &batch->jobs[batch->answered]);
        batch->timed_out = true;
    }
}

/* The time that a client takes to read its replies is no wait of ours. */
static void restart_deadlines(struct batch *batch) {
    for (uint32_t i = batch->answered; i < batch->count; i++)
        if (batch->jobs[i].client.state == JOB_READY) batch->jobs[i].deadline_ms = 0;
}

enum batch_state batch_run(struct batch *batch, uint64_t now_ms) {
    struct worker_core *core = batch->core;
    CHECK(!batch->running);
    core_observe(core, now_ms);
    if (UNLIKELY(batch->paused)) restart_deadlines(batch);
    if (batch->paused || !batch->moved_ms) batch->moved_ms = batch->started_ms = core->now_ms;
    batch->frugal = budget_is_tight(core->share.budget);
    batch->paused = batch->is_ready = false;
    batch->wake_ms = UINT64_MAX;
    batch->running = true;
    enum batch_state state = run_until_blocked(batch);
    batch->running = false;
    if (state != BATCH_DONE) return state;
    batch->count = batch->answered = batch->last_write = 0;
    batch->moved_ms = batch->value_bytes = batch->idle_groups = 0;
    batch->timed_out = batch->slow = batch->rested = false;
    return BATCH_DONE;
}

void batch_waive_last_write(struct batch *batch) {
    batch->last_write = 0;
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
