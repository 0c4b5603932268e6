/* A batch runs in waves. A wave issues requests in order until one may not overlap those in flight,
 * and the next wave starts when all have come back. A request that was bounced is simply still
 * unissued, so retries keep their order too. Requests served here and at once are never in flight,
 * so outside a cluster a batch is one wave. */
#include "replication/forward.h"
#include "replication/session_internal.h"
#include "replication/vnode.h"
#include "replication/wave.h"

enum {
    FIRST_JOBS = 4,
    FRUGAL_JOBS = 64, /* in a batch or a wave, while memory is short */
    MOST_GUESSED_BYTES = 64 << 10,
    SLOW_AFTER_MS = 10,
    PROMPT_WAVES = 3, /* that may fail before the session pauses between them */
    LONGEST_PAUSE_SHIFT = 5,
    BRIEF_WAIT_MS = 100,
};

COLD static bool grow(struct session *session) {
    bool is_tight = budget_is_tight(session->lane->share.budget);
    if (session->count >= (is_tight ? FRUGAL_JOBS : SESSION_MAX_REQUESTS)) return false;
    session->capacity = session->capacity ? 2 * session->capacity : FIRST_JOBS;
    session->jobs = must_realloc(session->jobs, session->capacity, sizeof *session->jobs);
    return true;
}

struct request *session_next(struct session *session) {
    if (UNLIKELY(session->count == session->capacity) && !grow(session)) return NULL;
    return &session->jobs[session->count].request;
}

static bool has_key(const struct request *request) {
    return request->op != OP_NONE && request->op != OP_FLUSH;
}

static void prefetch_index(struct lane *lane, struct job *job) {
    const struct key *key = &job->request.key;
    bool is_here = !lane->readable || lane->readable[key->vnode];
    if (is_here) prefetch_add(&lane->prefetcher, lane->store, key);
    if (!lane->ring || (is_here && !job_is_write(job))) return;
    prefetch(&lane->ring->current[key->vnode].count);
    if (is_here && lane->index < lane->owner_count) vnode_prefetch(lane, key->vnode);
}

void session_add(struct session *session, struct request *request) {
    struct lane *lane = session->lane;
    struct job *job = CONTAINER_OF(request, struct job, request);
    session->count++;
    job->state = JOB_READY;
    job->bounces = 0;
    job->needs_write = false;
    job->credit = 0;
    job->room_bytes = 0;
    job->deadline_ms = 0;
    job->turn = lane->prefetcher.added;
    if (!has_key(request)) return;
    if (!request_is_read(request)) {
        session->last_write = session->count;
        session->value_bytes += request->value_size;
    }
    struct key *key = &request->key;
    const struct lanes_config *config = lane->config;
    key->hash = store_hash(lane->store, key->data, key->size);
    key->vnode = config->clustered
                     ? ring_vnode_of(key->data, key->size, config->hash_tag, config->vnodes)
                     : (uint16_t)(((key->hash >> 32) * config->vnodes) >> 32);
    prefetch_index(lane, job);
}

static void tell_host(struct session *session, const struct job *job, const struct result *result) {
    session->paused =
        !session->host->answer(session->context, session->answered++, &job->request, result);
}

static void answer(struct session *session, const struct job *job, const struct result *result) {
    session->idle_waves = 0;
    session->moved_ms = session->lane->now_ms;
    tell_host(session, job, result);
}

/* The job's result is complete, and it holds whatever bytes the result has. */
static void mark_done(struct session *session, struct job *job) {
    job->state = JOB_DONE;
    session->idle_waves = 0;
    stage_add(&session->stage, job);
}

NOINLINE FLATTEN static void stage(struct session *session, struct job *job,
                                   const struct result *result) {
    stage_copy(&session->stage, job, result);
    mark_done(session, job);
}

static void answer_staged(struct session *session) {
    while (session->stage.count && !session->paused) {
        struct job *job = &session->jobs[session->answered];
        if (job->state != JOB_DONE) return;
        answer(session, job, stage_read(&session->stage, job));
        stage_remove(&session->stage, job);
    }
}

static bool is_next(const struct session *session, const struct job *job) {
    return job == &session->jobs[session->answered];
}

static inline void deliver(struct session *session, struct job *job, const struct result *result) {
    if (is_next(session, job))
        answer(session, job, result);
    else
        stage(session, job, result);
}

/* Waiting is pointless once the node has had no lease for as long as a request may wait. */
static bool is_hopeless(const struct session *session, const struct job *job) {
    const struct lane *lane = session->lane;
    return session->timed_out || lane->now_ms >= job->deadline_ms ||
           lane->now_ms >= lane->leased_to_ms + lane->config->request_timeout_ms;
}

COLD static void give_up(struct session *session, struct job *job) {
    session->timed_out |= session->lane->now_ms >= job->deadline_ms;
    lane_count(session->lane, COUNTER_REQUEST_TIMEOUTS, !session->spreads_flush);
    bool read = request_is_read(&job->request);
    job->result = (struct result){.status = read ? STATUS_MISS : STATUS_UNAVAILABLE};
    mark_done(session, job);
}

static void land(struct session *session) {
    if (!--session->in_flight && !session->running) session_make_ready(session);
}

/* The job is to be tried again with room for a value of this size, if that is more than it had. */
static void defer(struct job *job, uint32_t size) {
    job->state = JOB_READY;
    job->deadline_ms = 0;
    job->room_bytes = MAX_OF(job->room_bytes, size);
}

void session_take_back(struct job *job) {
    struct session *session = job->session;
    if (UNLIKELY(job->room_bytes)) stage_release(&session->stage, job);
    job->state = JOB_READY;
    if (job->outcome == JOB_BOUNCED) job->bounces++;
    if (job->outcome == JOB_DEFERRED) defer(job, job->result.value.size);
    if (job->outcome == JOB_ANSWERED && job->result.status != STATUS_UNAVAILABLE)
        mark_done(session, job);
    else if (job->outcome == JOB_ANSWERED ||
             (job->outcome == JOB_BOUNCED && is_hopeless(session, job)))
        give_up(session, job);
    land(session);
}

/* A read can be made again, so its value need not be kept. A write has had room set aside. */
static bool can_keep(const struct session *session, const struct job *job,
                     const struct result *result) {
    uint32_t size = result->value.size;
    return LIKELY(!budget_is_tight(session->stage.share->budget)) ||
           !(result->marks & RESULT_BYTES) || size <= job->room_bytes || job_is_write(job) ||
           stage_has_room(&session->stage, size, is_next(session, job));
}

void session_take_reply(struct job *job, const struct result *result) {
    struct session *session = job->session;
    if (UNLIKELY(job->room_bytes)) stage_release(&session->stage, job);
    if (UNLIKELY(result->status == STATUS_NEEDS_WRITE)) {
        job->state = JOB_READY;
        job->needs_write = true;
    } else if (UNLIKELY(result->status == STATUS_UNAVAILABLE)) {
        give_up(session, job);
    } else if (can_keep(session, job, result)) {
        stage(session, job, result);
    } else {
        defer(job, result->value.size);
    }
    land(session);
}

static void launch(struct session *session, struct wave *wave, struct job *job) {
    struct lane *lane = session->lane;
    wave_add(wave, lane, job, !session->in_flight);
    if (UNLIKELY(job->room_bytes)) stage_reserve(&session->stage, job);
    session->in_flight++;
    job->state = JOB_IN_FLIGHT;
    job->session = session;
    job->origin = (uint8_t)lane->index;
    job->result.value.blob = NULL;
}

/* What to set aside for the value that a write returns, before its primary has said. */
static uint32_t guess_size(const struct session *session, const struct job *job) {
    uint32_t own_size = lane_peek_size(session->lane, &job->request.key);
    if (own_size) return own_size;
    uint32_t bytes = (session->frugal ? STAGE_FREE_BYTES : STAGE_FULL_BYTES) / session->count;
    return MIN_OF(bytes, (uint32_t)MOST_GUESSED_BYTES);
}

/* Whether there is memory for the value that the job may return. If the job is to leave, that much
 * will be set aside. */
NOINLINE static bool find_room(struct session *session, struct job *job, bool is_here) {
    const struct stage *stage = &session->stage;
    if (job->request.op != OP_GET || !(job->request.options & REQUEST_VALUE)) return true;
    if (!is_here && !job->room_bytes && job_is_write(job))
        job->room_bytes = guess_size(session, job);
    uint32_t size = is_here ? lane_peek_size(session->lane, &job->request.key) : job->room_bytes;
    if (!is_next(session, job))
        return stage->bytes + stage->reserved_bytes < STAGE_FULL_BYTES &&
               stage_has_room(stage, size, false);
    session->starved = !stage_has_room(stage, size, true);
    return !session->starved;
}

static bool has_starved_too_long(const struct session *session) {
    const struct lane *lane = session->lane;
    return session->timed_out ||
           lane->now_ms >= session->moved_ms + lane->config->request_timeout_ms;
}

/* Returns false if the request needs a write instead. */
static inline bool read_here(struct session *session, struct job *job) {
    struct lane *lane = session->lane;
    const struct key *key = &job->request.key;
    struct result result;
    store_lock(lane->store, key->vnode);
    store_read(lane->store, &job->request, lane->now_ms, &result);
    job->needs_write = result.status == STATUS_NEEDS_WRITE;
    if (LIKELY(!job->needs_write)) deliver(session, job, &result);
    store_unlock(lane->store, key->vnode);
    if (result.marks & RESULT_TOUCH_NOTICE) forward_touch_notice(lane, key);
    return !job->needs_write;
}

COLD static void flush_alone(const struct lane *lane, int32_t delay_s) {
    uint64_t at_ms = lane->now_ms + (uint64_t)MAX_OF(delay_s, 0) * 1000;
    for (uint32_t vnode = 0; vnode < lane->config->vnodes; vnode++) {
        store_lock(lane->store, vnode);
        store_flush(lane->store, vnode, at_ms, lane->now_ms);
        store_unlock(lane->store, vnode);
    }
}

static void issue_alone(struct session *session, struct store *store, struct job *job) {
    struct request *request = &job->request;
    struct lane *lane = session->lane;
    if (UNLIKELY(!has_key(request))) {
        if (request->op == OP_FLUSH) flush_alone(lane, request->ttl_s);
        tell_host(session, job, &(struct result){.status = STATUS_OK});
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
    tell_host(session, job, &result);
    store_unlock(store, vnode);
}

/* The next request to be answered is tried again only when its whole wave has come back, so no
 * other may outwait it. */
static uint64_t choose_deadline(const struct session *session) {
    const struct lane *lane = session->lane;
    uint64_t deadline_ms = session->jobs[session->answered].deadline_ms;
    if (session->timed_out) return lane->now_ms + BRIEF_WAIT_MS;
    if (deadline_ms && session->jobs[session->answered].state != JOB_DONE) return deadline_ms;
    return session->moved_ms + lane->config->request_timeout_ms;
}

/* Sends the job to whoever can serve it, if anyone can. */
static void send_away(struct session *session, struct wave *wave, struct job *job) {
    struct lane *lane = session->lane;

    if (!job->deadline_ms) job->deadline_ms = choose_deadline(session);
    if (job_is_write(job)) {
        job->born_ms = session->started_ms;
        job->start_by_ms = job->deadline_ms;
        job->credit = (uint8_t)credit_kind_of_write(session->value_bytes);
        launch(session, wave, job);
        if (job->request.op == OP_FLUSH && !session->spreads_flush)
            session_spread_flush(job);
        else
            job_submit(lane, job);
    } else {
        struct link *link = forward_pick_reader(lane, job->request.key.vnode, job->bounces);
        if (!link) return;
        launch(session, wave, job);
        forward_read(link, job, session->frugal);
    }
}

/* Returns whether the wave may go on past the job. */
static bool issue(struct session *session, struct wave *wave, struct job *job) {
    bool is_last_write = job + 1 == &session->jobs[session->last_write];
    if (session->in_flight && !wave_admits(wave, session->lane, job, is_last_write)) return false;
    if (job->request.op == OP_NONE) {
        deliver(session, job, &(struct result){.status = STATUS_OK});
        return true;
    }
    session->lane->served_ms = session->lane->now_ms;
    if (!job_is_write(job) && lane_may_read(session->lane, job->request.key.vnode)) {
        if (UNLIKELY(session->frugal) && !find_room(session, job, true)) return false;
        if (read_here(session, job)) return true;
        if (session->in_flight) return false;
    }
    if (UNLIKELY(session->frugal || job->room_bytes || job_fetches(job)) &&
        (session->in_flight >= (session->frugal ? FRUGAL_JOBS : SESSION_MAX_REQUESTS) ||
         !find_room(session, job, false)))
        return false;
    send_away(session, wave, job);
    bool was_deferred = !job->deadline_ms;
    if (job->state == JOB_READY && !was_deferred && is_hopeless(session, job))
        give_up(session, job);
    return job->state != JOB_READY;
}

/* Returns false if a request could not be issued although none is in flight. */
static bool run_wave(struct session *session) {
    struct lane *lane = session->lane;

    struct wave wave = {0};
    bool goes_on = true;
    lane->wave++;
    for (uint32_t i = session->answered; i < session->count && goes_on && !session->paused; i++) {
        struct job *job = &session->jobs[i];
        if (job->state == JOB_DONE) continue;
        lane_reach(lane, job->turn, &job->request.key);
        if (session->stage.bytes >= STAGE_FULL_BYTES && i != session->answered) break;
        goes_on = issue(session, &wave, job);
    }
    lane->wave++;
    session->idle_waves++;
    return goes_on || session->in_flight;
}

NOINLINE FLATTEN static enum session_state run_in_cluster(struct session *session) {
    const struct lane *lane = session->lane;
    for (bool stuck = false;;) {
        uint32_t answered = session->answered;
        answer_staged(session);
        if (session->paused) return SESSION_PAUSED;
        if (session->answered == session->count) return SESSION_DONE;
        if (session->in_flight) {
            session_sleep(session, lane->now_ms + SLOW_AFTER_MS);
            return SESSION_WAITING;
        }
        bool bounced = session->idle_waves >= PROMPT_WAVES && !session->rested;
        session->rested = (stuck && answered == session->answered) || bounced;
        if (session->rested) {
            uint32_t shift = MIN_OF(session->idle_waves, (uint32_t)LONGEST_PAUSE_SHIFT);
            session_sleep(session, lane->now_ms + (1U << shift));
            return SESSION_WAITING;
        }
        stuck = !run_wave(session);
        if (LIKELY(!session->starved)) continue;
        session->starved = stuck = false;
        session->idle_waves = 0;
        if (!has_starved_too_long(session)) return SESSION_STARVED;
        give_up(session, &session->jobs[session->answered]);
        session->timed_out = true;
    }
}

NOINLINE FLATTEN static enum session_state run_alone(struct session *session) {
    struct store *store = session->lane->store;
    const struct job *end = &session->jobs[session->count];
    for (struct job *job = &session->jobs[session->answered]; job < end && !session->paused; job++)
        issue_alone(session, store, job);
    return session->paused ? SESSION_PAUSED : SESSION_DONE;
}

COLD static enum session_state run_alone_frugally(struct session *session) {
    while (session->answered < session->count && !session->paused) {
        struct job *job = &session->jobs[session->answered];
        if (find_room(session, job, true)) {
            issue_alone(session, session->lane->store, job);
            session->moved_ms = session->lane->now_ms;
            continue;
        }
        if (!has_starved_too_long(session)) return SESSION_STARVED;
        give_up(session, job);
        session->timed_out = true;
        answer_staged(session);
    }
    return session->paused ? SESSION_PAUSED : SESSION_DONE;
}

/* The time that a client takes to read its replies is no wait of ours. */
static void restart_deadlines(struct session *session) {
    for (uint32_t i = session->answered; i < session->count; i++)
        if (session->jobs[i].state == JOB_READY) session->jobs[i].deadline_ms = 0;
}

enum session_state session_run(struct session *session, uint64_t now_ms) {
    struct lane *lane = session->lane;
    lane_observe(lane, now_ms);

    if (UNLIKELY(session->paused) && lane->ring) restart_deadlines(session);
    if (session->paused || !session->moved_ms)
        session->moved_ms = session->started_ms = lane->now_ms;
    session->frugal = budget_is_tight(lane->share.budget);
    session->paused = session->ready = false;
    session->wake_ms = UINT64_MAX;
    session->running = true;
    enum session_state state = lane->config->clustered ? run_in_cluster(session)
                               : session->frugal       ? run_alone_frugally(session)
                                                       : run_alone(session);
    session->running = false;
    if (state != SESSION_DONE) return state;
    session->count = session->answered = session->last_write = 0;
    session->moved_ms = session->value_bytes = session->idle_waves = 0;
    session->timed_out = session->slow = session->rested = false;
    return SESSION_DONE;
}

bool session_has_writes(const struct session *session) {
    return session->last_write;
}

bool session_is_slow(const struct session *session) {
    return session->slow;
}

size_t session_count_own_bytes(const struct session *session) {
    return sizeof *session + session->capacity * sizeof *session->jobs +
           stage_count_own_bytes(&session->stage);
}
