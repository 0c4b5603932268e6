#include "replication/dispatch/serve.h"

#include "replication/dispatch/forward.h"

#include <stdlib.h>

/* How many bytes of values one batch gets at a time. Its node must hold them until the client
 * reads. */
enum { BATCH_REPLY_BYTES = 1 << 20, FRUGAL_REPLY_BYTES = 4 << 10 };

static struct request_receiver *receiver_of(const struct link *link) {
    return &request_link_of(link)->receiver;
}

static struct job *take_job(struct request_server *server, struct link *link, uint64_t id,
                            const struct request *request, void (*done)(struct job *job)) {
    struct worker_core *core = link->core;
    struct job *job = job_queue_pop(&server->spare_jobs);
    if (UNLIKELY(!job)) {
        job = must_calloc(1, sizeof *job);
        job->origin = (uint8_t)core->index;
        array_push(&server->all_jobs, job);
    }
    if (server->spare_jobs.first) job_prefetch(job_queue_first(&server->spare_jobs));
    job->request = *request;
    job->link = link;
    job->done = done;
    job->peer.id = id;
    job->peer.lacked_memory = false;
    job->deadline_ms = core->now_ms + core->config->request_timeout_ms;
    receiver_of(link)->server = server;
    link->holders++;
    return job;
}

static void empty_job(struct worker_core *core, struct job *job) {
    blob_drop(job->result.value.blob);
    job->result.value.blob = NULL;
    if (UNLIKELY(job->request.load)) job_drop_load(job);
    if (UNLIKELY(job->peer.copied)) job_free_request(core, job);
}

/* The last to be used is the first to be used again, since it is still in the CPU's cache. */
static void release_job(struct job *job) {
    struct link *link = job->link;
    struct job_queue *spares = &receiver_of(link)->server->spare_jobs;
    CHECK(link->holders);
    link->holders--;
    empty_job(link->core, job);
    job->task.next = spares->first;
    spares->first = &job->task;
}

void serve_free_spares(struct request_server *server) {
    for (struct job *job; (job = job_queue_pop(&server->spare_jobs));) job->link = NULL;
    for (size_t left = array_count(&server->all_jobs); left; left--) {
        struct job *job = array_pop_front(&server->all_jobs);
        if (job->link)
            array_push(&server->all_jobs, job);
        else
            free(job);
    }
}

void serve_free(struct request_server *server) {
    ARRAY_FOR_EACH (job, &server->all_jobs) {
        empty_job(server->primary->copies->core, *job);
        free(*job);
    }
    array_free(&server->all_jobs);
}

/* On a link that is backed up, small values still pass. A large one is only announced, and passes
 * once the asker has set room aside, which makes askers take turns. Returns whether it replied. */
COLD static bool put_off(struct link *link, uint64_t id, const struct request *request,
                         bool has_room) {
    const struct worker_core *core = link->core;
    struct result result = {.value.size = core_peek_size(core, &request->key)};
    bool is_large = result.value.size > FRUGAL_REPLY_BYTES && (request->options & REQUEST_VALUE);
    if (is_large && !has_room) {
        message_put_reply(&link->out, id, JOB_DEFERRED, &result);
        receiver_of(link)->frame_reply_bytes += result.value.size;
        return true;
    }
    if (budget_has_room(core->share.budget, is_large ? BUDGET_RESULT : BUDGET_ALL, 0)) return false;
    message_put_reply(&link->out, id, JOB_RETRY, NULL);
    return true;
}

/* Replies, unless the store parks the read: then it returns the load. */
static inline struct load *read_and_reply(const struct request_server *server, struct link *link,
                                          uint64_t id, const struct request *request) {
    const struct worker_core *core = link->core;
    struct result result;
    store_lock(core->store, request->key.vnode);
    store_read(core->store, request, core->now_ms, &result);
    bool is_parked = result.status == STATUS_PARKED;
    if (UNLIKELY(result.status == STATUS_UNREADABLE) &&
        core_sends_elsewhere(core, request->key.vnode, &result))
        message_put_unreadable(&link->out, id);
    else if (LIKELY(!is_parked))
        message_put_reply(&link->out, id, JOB_ANSWERED, &result);
    store_unlock(core->store, request->key.vnode);
    if (UNLIKELY(is_parked)) return result.load;
    if (result.marks & RESULT_BYTES) receiver_of(link)->frame_reply_bytes += result.value.size;
    if (result.marks & RESULT_TOUCH_NOTICE)
        forward_touch_notice(server->primary->copies->links, &request->key);
    return NULL;
}

static void send_back(struct job *job) {
    message_put_reply(&job->link->out, job->peer.id, JOB_RETRY, NULL);
    release_job(job);
}

/* Goes on with a read that the store has parked with this load, or else whose load is now ready. */
COLD static void go_on_reading(struct job *job, struct load *load) {
    struct link *link = job->link;
    struct request_server *server = receiver_of(link)->server;
    while (!load || job_load(link->core, job, load)) {
        load = read_and_reply(server, link, job->peer.id, &job->request);
        if (load) continue;
        release_job(job);
        return;
    }
    if (!job_keep_request(link->core, job, BUDGET_SMALL)) {
        send_back(job);
        return;
    }
    receiver_of(link)->frame_reply_bytes += load->bytes;
    job_queue_push(&server->parked, job);
    core_want_tick(link->core);
}

static void resume_read(struct job *job) {
    struct link *link = job->link;
    if (link->state == LINK_CLOSED) {
        release_job(job);
        return;
    }
    link_send_soon(link);
    if (job->outcome == JOB_LOADED && core_may_read(link->core, job->request.key.vnode))
        go_on_reading(job, NULL);
    else
        send_back(job);
}

void serve_read(struct request_server *server, struct link *link, const struct request *request,
                const struct request_terms *terms) {
    struct worker_core *core = link->core;
    struct request_receiver *receiver = receiver_of(link);
    uint64_t id = receiver->next_id++;
    core->served_ms = core->now_ms;
    link_send_soon(link);
    bool is_backed_up = link_is_backed_up(link);
    if (!core_may_read(core, request->key.vnode)) {
        message_put_reply(&link->out, id, JOB_RETRY, NULL);
        return;
    }
    if (receiver->frame_reply_bytes >= FRUGAL_REPLY_BYTES &&
        (terms->is_frugal || is_backed_up || receiver->frame_reply_bytes >= BATCH_REPLY_BYTES)) {
        message_put_reply(&link->out, id, JOB_DEFERRED, NULL);
        return;
    }
    if (UNLIKELY(is_backed_up) && put_off(link, id, request, terms->is_large)) return;
    struct load *load = read_and_reply(server, link, id, request);
    if (UNLIKELY(load)) go_on_reading(take_job(server, link, id, request, resume_read), load);
}

static void reply_to_write(struct job *job) {
    struct link *link = job->link;
    if (link->state != LINK_CLOSED) {
        message_put_reply(&link->out, job->peer.id, job->outcome, &job->result);
        bool has_tail_reply = job->peer.generation && job->outcome == JOB_ANSWERED &&
                              job->result.status != STATUS_UNAVAILABLE;
        if (has_tail_reply)
            link_send_later(link);
        else
            link_send_soon(link);
    }
    receiver_of(link)->frame_retries |= job->peer.lacked_memory;
    release_job(job);
}

void serve_write(struct request_server *server, struct link *link, const struct request *request,
                 const struct request_terms *terms) {
    struct worker_core *core = link->core;
    struct job *job = take_job(server, link, receiver_of(link)->next_id++, request, reply_to_write);
    core->served_ms = core->now_ms;
    job->peer.generation = terms->generation;
    job->peer.keeps_value = terms->keeps_value;
    job->needs_write = terms->as_write;
    job->room_bytes = terms->room_bytes;
    job->credit = terms->is_large ? CREDIT_LARGE : CREDIT_SMALL;
    job->born_ms = link->clock.sent_ms - terms->waited_ms;
    job->start_by_ms = link->clock.sent_ms + peer_clock_least_ms(terms->left_ms);
    if (link_is_from_gateway(link)) link_tell_time_every(link, CLOCK_EVERY_MS);
    if (UNLIKELY(receiver_of(link)->frame_retries))
        job_finish(core, job, JOB_RETRY);
    else
        primary_submit(server->primary, job);
}

void serve_touch_notice(const struct worker_core *core, const struct key *key) {
    store_lock(core->store, key->vnode);
    store_apply_touch_notice(core->store, key, core->now_ms);
    store_unlock(core->store, key->vnode);
}
