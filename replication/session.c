/* A batch runs in waves. A wave issues requests in order until one may not overlap those in flight,
 * and the next wave starts when all have come back. A request that was bounced is simply still
 * unissued, so retries keep their order too. Requests served here and at once are never in flight,
 * so outside a cluster a batch is one wave. */
#include "replication/forward.h"
#include "replication/session_internal.h"
#include "replication/vnode.h"

enum {
    FIRST_JOBS = 4,
    STAGE_BYTES = 1 << 20, /* past this, only the next request to be answered is issued */
    LARGE_VALUE_BYTES = 16 << 10,
    SLOW_AFTER_MS = 10,
    PROMPT_WAVES = 3, /* that may fail before the session pauses between them */
    LONGEST_PAUSE_SHIFT = 5,
    BRIEF_WAIT_MS = 100,
    NO_VNODE = UINT16_MAX,
};

struct request *session_next(struct session *session) {
    if (UNLIKELY(session->count == session->capacity)) {
        if (session->count == SESSION_MAX_REQUESTS) return NULL;
        session->capacity = session->capacity ? 2 * session->capacity : FIRST_JOBS;
        session->jobs = must_realloc(session->jobs, session->capacity, sizeof *session->jobs);
    }
    return &session->jobs[session->count].request;
}

static bool has_key(const struct request *request) {
    return request->op != OP_NONE && request->op != OP_FLUSH;
}

static void prefetch_index(struct lane *lane, struct job *job) {
    const struct key *key = &job->request.key;
    bool is_here = !lane->readable || lane->readable[key->vnode];
    if (is_here) lookahead_add(&lane->lookahead, lane->store, key);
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
    job->deadline_ms = 0;
    job->needs_write = false;
    job->turn = lane->lookahead.added;
    if (!has_key(request)) return;
    if (!request_is_read(request)) session->last_write = session->count;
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
    session->staged++;
    session->idle_waves = 0;
    if (job->result.marks & RESULT_BYTES) session->staged_bytes += job->result.value.size;
}

APART static void stage(struct session *session, struct job *job, const struct result *result) {
    job->result = *result;
    struct value *value = &job->result.value;
    if (!(result->marks & RESULT_BYTES)) {
        value->blob = NULL;
    } else if (value->blob || value->size >= LARGE_VALUE_BYTES) {
        *value = value_keep(*value);
    } else {
        job->staged_at = buffer_size(&session->stage);
        buffer_append(&session->stage, value->data, value->size);
    }
    mark_done(session, job);
}

static void answer_staged(struct session *session) {
    while (session->staged && !session->paused) {
        struct job *job = &session->jobs[session->answered];
        if (job->state != JOB_DONE) return;
        struct value *value = &job->result.value;
        if ((job->result.marks & RESULT_BYTES) && !value->blob)
            value->data = value->size ? buffer_data(&session->stage) + job->staged_at : "";
        answer(session, job, &job->result);
        blob_drop(value->blob);
        if (--session->staged) continue;
        buffer_clear(&session->stage);
        session->staged_bytes = 0;
    }
}

static inline void deliver(struct session *session, struct job *job, const struct result *result) {
    if (job == &session->jobs[session->answered])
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

static void give_up(struct session *session, struct job *job) {
    session->timed_out |= session->lane->now_ms >= job->deadline_ms;
    lane_count(session->lane, COUNTER_REQUEST_TIMEOUTS, !session->spreads_flush);
    bool read = request_is_read(&job->request);
    job->result = (struct result){.status = read ? STATUS_MISS : STATUS_UNAVAILABLE};
    mark_done(session, job);
}

static void land(struct session *session) {
    if (!--session->in_flight && !session->running) session_make_ready(session);
}

void session_take_back(struct job *job) {
    struct session *session = job->session;
    job->state = JOB_READY;
    if (job->outcome == JOB_BOUNCED) job->bounces++;
    if (job->outcome == JOB_DEFERRED) job->deadline_ms = 0;
    if (job->outcome == JOB_ANSWERED && job->result.status != STATUS_UNAVAILABLE)
        mark_done(session, job);
    else if (job->outcome == JOB_ANSWERED ||
             (job->outcome == JOB_BOUNCED && is_hopeless(session, job)))
        give_up(session, job);
    land(session);
}

void session_take_reply(struct job *job, const struct result *result) {
    struct session *session = job->session;
    if (UNLIKELY(result->status == STATUS_NEEDS_WRITE)) {
        job->state = JOB_READY;
        job->needs_write = true;
    } else if (UNLIKELY(result->status == STATUS_UNAVAILABLE)) {
        give_up(session, job);
    } else {
        stage(session, job, result);
    }
    land(session);
}

/* Requests of one kind may overlap. The kind of a conditional write is its op. */
enum { KIND_PLAIN = OP_COUNT, KIND_ALONE };

/* What the requests in flight have in common. */
struct wave {
    uint8_t kind; /* KIND_ALONE if they differ */
    bool has_writes;
    uint16_t vnode; /* if all are writes to one vnode */
};

/* A get that changes its item and returns it goes alone, so that a wave's results stay small. */
static uint8_t kind_of(const struct session *session, const struct job *job) {
    enum { READ_OPTIONS = REQUEST_VALUE | REQUEST_CLAIM | REQUEST_NO_BUMP };
    const struct request *request = &job->request;
    switch (request->op) {
    case OP_GET: {
        bool reads = !(request->options & ~READ_OPTIONS) && !job->needs_write;
        return reads || request->options == REQUEST_TOUCH ? KIND_PLAIN : KIND_ALONE;
    }
    case OP_SET:
    case OP_DELETE:
    case OP_APPEND:
    case OP_PREPEND:
        return request->options & ~READ_OPTIONS ? request->op : KIND_PLAIN;
    case OP_FLUSH:
        return session->spreads_flush ? KIND_PLAIN : KIND_ALONE;
    case OP_INSPECT:
        return KIND_ALONE;
    default:
        return request->op;
    }
}

/* Writes to one vnode share a stream, which keeps their order on every copy. */
static uint16_t shared_stream(const struct job *job) {
    bool shares = has_key(&job->request) && job->request.op > OP_INSPECT;
    return shares ? job->request.key.vnode : NO_VNODE;
}

/* A mark says that this wave has reads, or writes, in flight for keys with these hash bits. */
static uint32_t *mark_of(const struct session *session, const struct job *job) {
    return &session->lane->wave_marks[job->request.key.hash % WAVE_MARKS];
}

static bool may_overlap(const struct session *session, const struct wave *wave,
                        const struct job *job) {
    if (job->request.op == OP_NONE) return true;
    if (wave->vnode != NO_VNODE && wave->vnode == shared_stream(job)) return true;
    if (wave->kind == KIND_ALONE || wave->kind != kind_of(session, job)) return false;
    if (wave->has_writes && job + 1 == &session->jobs[session->last_write]) return false;
    return *mark_of(session, job) != session->lane->wave + !job_is_write(job);
}

static void launch(struct session *session, struct wave *wave, struct job *job) {
    const struct lane *lane = session->lane;
    uint16_t stream = shared_stream(job);
    uint8_t kind = kind_of(session, job);
    if (!session->in_flight) *wave = (struct wave){.kind = kind, .vnode = stream};
    if (wave->vnode != stream) wave->vnode = NO_VNODE;
    if (wave->kind != kind) wave->kind = KIND_ALONE;
    wave->has_writes |= job_is_write(job);
    *mark_of(session, job) = lane->wave + job_is_write(job);
    session->in_flight++;
    job->state = JOB_IN_FLIGHT;
    job->session = session;
    job->origin = (uint8_t)lane->index;
    job->result.value.blob = NULL;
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
    if (result.marks & RESULT_HINT) forward_hint(lane, key);
    return !job->needs_write;
}

RARE static void flush_alone(const struct lane *lane, int32_t delay_s) {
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
    if (job->request.op == OP_FLUSH && !session->spreads_flush) {
        launch(session, wave, job);
        session_spread_flush(job);
    } else if (job_is_write(job)) {
        launch(session, wave, job);
        job_submit(lane, job);
    } else {
        struct link *link = forward_pick_reader(lane, job->request.key.vnode, job->bounces);
        if (!link) return;
        launch(session, wave, job);
        forward_send(link, job);
    }
}

/* Returns whether the wave may go on past the job. */
static bool issue(struct session *session, struct wave *wave, struct job *job) {
    if (session->in_flight && !may_overlap(session, wave, job)) return false;
    if (job->request.op == OP_NONE) {
        deliver(session, job, &(struct result){.status = STATUS_OK});
        return true;
    }
    session->lane->served_ms = session->lane->now_ms;
    if (!job_is_write(job) && lane_may_read(session->lane, job->request.key.vnode)) {
        if (read_here(session, job)) return true;
        if (session->in_flight) return false;
    }
    send_away(session, wave, job);
    if (job->state == JOB_READY && is_hopeless(session, job)) give_up(session, job);
    return job->state != JOB_READY;
}

/* Returns false if a request could not be issued although none is in flight. */
static bool run_wave(struct session *session) {
    struct lane *lane = session->lane;

    struct wave wave = {.vnode = NO_VNODE};
    bool goes_on = true;
    lane->wave++;
    for (uint32_t i = session->answered; i < session->count && goes_on && !session->paused; i++) {
        struct job *job = &session->jobs[i];
        if (job->state == JOB_DONE) continue;
        lane_reach(lane, job->turn, &job->request.key);
        if (session->staged_bytes >= STAGE_BYTES && i != session->answered) break;
        goes_on = issue(session, &wave, job);
    }
    lane->wave++;
    session->idle_waves++;
    return goes_on || session->in_flight;
}

static enum session_state run_in_cluster(struct session *session) {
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
    }
}

APART INLINE_CALLS static enum session_state run_alone(struct session *session) {
    struct store *store = session->lane->store;
    const struct job *end = &session->jobs[session->count];
    for (struct job *job = &session->jobs[session->answered]; job < end && !session->paused; job++)
        issue_alone(session, store, job);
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
    if (session->paused || !session->moved_ms) session->moved_ms = lane->now_ms;
    session->paused = session->ready = false;
    session->wake_ms = UINT64_MAX;
    session->running = true;
    enum session_state state =
        lane->config->clustered ? run_in_cluster(session) : run_alone(session);
    session->running = false;
    if (state != SESSION_DONE) return state;
    session->count = session->answered = session->last_write = 0;
    session->moved_ms = session->idle_waves = 0;
    session->timed_out = session->slow = session->rested = false;
    return SESSION_DONE;
}

bool session_has_writes(const struct session *session) {
    return session->last_write;
}

bool session_is_slow(const struct session *session) {
    return session->slow;
}

size_t session_count_held_bytes(const struct session *session) {
    return session->staged_bytes;
}
