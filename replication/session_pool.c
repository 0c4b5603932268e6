/* A lane's sessions: reuse, sleep and waking. */
#include "replication/session_internal.h"

#include <stdlib.h>

enum {
    MAX_SPARE_SESSIONS = 128,
    SPARE_STAGE_BYTES = 16 << 10,
    LARGE_SPARE_SESSIONS = 4, /* the others keep only small buffers */
    SMALL_JOBS = 128,
    WAKE_GRAIN_MS = 2,
};

COLD static struct session *create_session(struct lane *lane) {
    struct session *session = must_calloc(1, sizeof *session);
    session->lane = lane;
    session->stage.share = &lane->share;
    session->wake_ms = UINT64_MAX;
    session->next = lane->sessions;
    if (session->next) session->next->previous = session;
    lane->sessions = session;
    return session;
}

struct session *session_open(struct lane *lane, const struct session_host *host, void *context) {
    struct session *session = lane->spare_sessions;
    if (LIKELY(session)) {
        lane->spare_sessions = session->next_spare;
        lane->spare_session_count--;
    } else {
        session = create_session(lane);
    }
    session->host = host;
    session->context = context;
    return session;
}

static void free_session(struct session *session) {
    *(session->previous ? &session->previous->next : &session->lane->sessions) = session->next;
    if (session->next) session->next->previous = session->previous;
    for (uint32_t i = session->answered; i < session->count; i++)
        if (session->jobs[i].state != JOB_READY) blob_drop(session->jobs[i].result.value.blob);
    free(session->jobs);
    buffer_free(&session->stage.small);
    free(session);
}

void session_close(struct session *session) {
    struct lane *lane = session->lane;
    CHECK(!session->in_flight && !session->answered);
    session->count = 0;
    if (lane->spare_session_count >= LARGE_SPARE_SESSIONS) {
        if (!session->listed && (lane->spare_session_count >= MAX_SPARE_SESSIONS ||
                                 budget_is_tight(lane->share.budget))) {
            free_session(session);
            return;
        }
        if (session->stage.small.capacity > SPARE_STAGE_BYTES) buffer_free(&session->stage.small);
        if (session->capacity > SMALL_JOBS) {
            session->capacity = SMALL_JOBS;
            session->jobs = must_realloc(session->jobs, SMALL_JOBS, sizeof *session->jobs);
        }
    }
    session->next_spare = lane->spare_sessions;
    lane->spare_sessions = session;
    lane->spare_session_count++;
}

void session_free_spares(struct lane *lane) {
    for (struct session **at = &lane->spare_sessions; *at;) {
        struct session *session = *at;
        if (session->listed) {
            at = &session->next_spare;
            continue;
        }
        *at = session->next_spare;
        lane->spare_session_count--;
        free_session(session);
    }
}

void session_free_all(struct lane *lane) {
    for (struct session *session = lane->sessions, *next; session; session = next) {
        next = session->next;
        free_session(session);
    }
}

void session_make_ready(struct session *session) {
    struct lane *lane = session->lane;
    session->ready = true;
    session->wake_ms = UINT64_MAX;
    if (session->listed) return;
    session->listed = true;
    session->next_ready = NULL;
    *(lane->first_ready ? &lane->last_ready->next_ready : &lane->first_ready) = session;
    lane->last_ready = session;
}

void session_sleep(struct session *session, uint64_t wake_ms) {
    session->wake_ms = wake_ms;
    session->lane->sessions_wake_ms = MIN_OF(session->lane->sessions_wake_ms, wake_ms);
}

void session_wake_parked(struct lane *lane) {
    for (struct session *session = lane->sessions; session; session = session->next)
        if (session->wake_ms != UINT64_MAX && !session->in_flight) session_make_ready(session);
}

static void wake_sleepers(struct lane *lane) {
    uint64_t next_ms = UINT64_MAX;
    for (struct session *session = lane->sessions; session; session = session->next) {
        if (session->wake_ms <= lane->now_ms) {
            session->slow = true;
            session_make_ready(session);
        }
        next_ms = MIN_OF(next_ms, session->wake_ms);
    }
    lane->sessions_wake_ms = MAX_OF(next_ms, lane->now_ms + WAKE_GRAIN_MS);
}

void session_resume_all(struct lane *lane) {
    if (lane->now_ms >= lane->sessions_wake_ms) wake_sleepers(lane);
    while (lane->first_ready) {
        struct session *session = lane->first_ready;
        lane->first_ready = session->next_ready;
        session->listed = false;
        if (!session->ready) continue;
        session->ready = false;
        session->host->resume(session->context);
    }
}
