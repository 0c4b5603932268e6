#include "replication/dispatch/forward.h"

#include "replication/dispatch/batch_results.h"
#include "replication/dispatch/loan.h"
#include "replication/dispatch/request_link.h"

enum { REPLIES_AHEAD = 2 };

static struct link *if_readable(struct link *link) {
    return link && !link->is_slow &&
                   forwarder_of(link)->credit.used_bytes[CREDIT_READS] < link->core->credit_bytes
               ? link
               : NULL;
}

static struct link *link_to_primary(const struct link_set *links, uint32_t vnode) {
    uint16_t primary = links->core->routes[vnode].primary;
    if (!links->core->ring || primary == RING_NOBODY) return NULL;
    return links_for_vnode(links, primary, vnode);
}

struct link *forward_pick_primary(const struct link_set *links, uint32_t vnode) {
    struct link *link = link_to_primary(links, vnode);
    return link && !link->is_slow ? link : NULL;
}

/* Sharing a frame saves more than sharing a write to the socket, and a zone's traffic costs money.
 */
static uint32_t rank_reader(const struct link *link) {
    return 1 + (link->is_cross_zone ? 0U : 4U) + (frame_writer_is_in_group(&link->out) ? 2U : 0U) +
           link->is_unsent;
}

static inline uint32_t add_reader(const struct link_set *links, uint16_t member,
                                  struct link **readers, uint32_t count) {
    readers[count] = if_readable(links_for_reads(links, member));
    return count + (readers[count] != NULL);
}

static inline uint32_t list_readers(const struct link_set *links, uint32_t vnode,
                                    struct link **readers) {
    struct vnode_route route = links->core->routes[vnode];
    if (LIKELY(route.backup != RING_NOBODY))
        return add_reader(links, route.backup, readers,
                          add_reader(links, route.primary, readers, 0));
    const struct placement *placement = &links->core->ring->current[vnode];
    uint32_t count = 0;
    for (uint32_t i = 0; i < placement->count; i++)
        if (placement->copies[i].in_sync)
            count = add_reader(links, placement->copies[i].member, readers, count);
    return count;
}

struct link *forward_pick_reader(const struct link_set *links, uint32_t vnode, uint32_t retries) {
    const struct worker_core *core = links->core;
    if (!core->ring) return NULL;
    struct link *readers[RING_COPY_SLOTS];
    uint32_t count = list_readers(links, vnode, readers);
    if (count <= 1) return count ? readers[0] : NULL;
    if (UNLIKELY(retries)) return readers[retries % count];

    /* The group's number, scrambled, breaks ties. */
    uint32_t first = (uint32_t)(((uint64_t)(core->group * 0x9e3779b1U) * count) >> 32);
    struct link *best = readers[first];
    for (uint32_t i = 0; i < count; i++)
        if (i != first && rank_reader(readers[i]) > rank_reader(best)) best = readers[i];
    return best;
}

static inline void send_request(struct link *link, struct job *job, enum credit_kind credit,
                                const struct request_terms *terms) {
    struct worker_core *core = link->core;
    struct forwarder *forwarder = forwarder_of(link);
    if (!frame_writer_is_in_group(&link->out)) {
        CHECK(core->group & 1);
        frame_writer_start_group(&link->out);
        if (array_is_empty(&forwarder->sent)) link->quiet_ticks = 0;
        link_send_soon(link);
        core_want_tick(core);
        core_count(core, COUNTER_PEER_REQUESTS, 1);
    }
    core_count(core, COUNTER_FORWARDED_KEYS, 1);
    if (credit != CREDIT_READS) link_date_message(link);
    uint32_t bytes = (uint32_t)message_put_request(&link->out, &job->request, terms);
    array_push(&forwarder->sent,
               (struct forwarded){job, terms->loan, bytes, (uint8_t)credit, terms->keeps_value});
    forwarder->credit.used_bytes[credit] += bytes;
}

void forward_read(struct link *link, struct job *job, bool is_frugal) {
    send_request(link, job, CREDIT_READS,
                 &(struct request_terms){.is_large = job->room_bytes > 0, .is_frugal = is_frugal});
}

static void send_write(struct link *link, struct job *job) {
    uint64_t now_ms = link->core->now_ms;
    struct request_terms terms = {.generation = job->client.may_tail_reply ? link->generation : 0,
                                  .waited_ms = (uint32_t)(now_ms - job->born_ms),
                                  .left_ms = (uint32_t)(MAX_OF(job->deadline_ms, now_ms) - now_ms),
                                  .room_bytes = job->room_bytes,
                                  .as_write = job->needs_write,
                                  .is_large = job->credit == CREDIT_LARGE};
    if (credit_used_by_writes(&forwarder_of(link)->credit) >= CREDIT_LINGERING_BYTES)
        terms.generation = 0;
    const struct request *request = &job->request;
    if (UNLIKELY(request->value_size >= LOAN_LEAST_BYTES)) {
        terms.loan = loan_create(&link->core->share, request->value, request->value_size);
        terms.keeps_value = link->core->readable[request->key.vnode];
    }
    send_request(link, job, job->credit == CREDIT_LARGE ? CREDIT_LARGE : CREDIT_SMALL, &terms);
}

/* The writes of one issue group wait or leave together. Only within a frame does a primary keep
 * their order when it sends some back. */
FLATTEN void forward_write(struct link *link, struct job *job) {
    struct worker_core *core = link->core;
    struct forwarder *forwarder = forwarder_of(link);
    if (forwarder->last_writer != job->client.batch ||
        forwarder->last_writer_group != core->group) {
        forwarder->last_writer = job->client.batch;
        forwarder->last_writer_group = core->group;
        forwarder->last_writer_waits =
            !credit_is_free(&forwarder->credit, job->credit, core->credit_bytes);
    }
    if (LIKELY(!forwarder->last_writer_waits)) {
        send_write(link, job);
        return;
    }
    forwarder->credit.awaited[job->credit] = true;
    job_queue_push(&forwarder->queued, job);
    core_want_tick(core);
}

NOINLINE void forward_release(struct link *link) {
    struct forwarder *forwarder = forwarder_of(link);
    if (link->is_slow && forwarder->queued.first) return;
    struct job_queue queued = job_queue_take(&forwarder->queued);
    credit_clear_waits(&forwarder->credit);
    core_begin_group(link->core);
    for (struct job *job; (job = job_queue_pop(&queued));) forward_write(link, job);
    core_end_group(link->core);
}

/* These writes have not left, so they can still go to another primary. */
static void take_back_queued(const struct link_set *links, struct link *link) {
    struct worker_core *core = link->core;
    struct job_queue queued = job_queue_take(&forwarder_of(link)->queued);
    for (struct job *job; (job = job_queue_pop(&queued));) {
        if (job->deadline_ms <= core->now_ms)
            job_fail(core, job);
        else if (link_to_primary(links, job->request.key.vnode) != link)
            job_finish(core, job, JOB_RETRY);
        else
            job_queue_push(&forwarder_of(link)->queued, job);
    }
}

/* Printing a result trusts that it fits its request. */
static bool fits(const struct job *job, const struct peer_reply *reply) {
    const struct result *result = &reply->result;
    if (reply->outcome != JOB_ANSWERED) return true;
    if (result->status == STATUS_NEEDS_WRITE) return !job_is_write(job);
    return result->status != STATUS_OK || job->request.op != OP_GET ||
           (result->marks & RESULT_BYTES) || !request_wants_bytes(&job->request, result->token);
}

static void end_job(struct worker_core *core, struct job *job, const struct peer_reply *reply) {
    if (reply->outcome == JOB_ANSWERED && job->origin == core->index) {
        batch_take_reply(job, &reply->result);
        return;
    }
    job->result = reply->result;
    job_keep_result(job);
    job_finish(core, job, reply->outcome);
}

static struct forwarded *find_forwarded(const struct forwarder *forwarder, uint64_t id) {
    uint64_t index = id - forwarder->first_id;
    return index < array_count(&forwarder->sent) ? array_at(&forwarder->sent, index) : NULL;
}

/* Replies mostly come in order, and by then their jobs have left the CPU's cache. */
static inline void prefetch_after(const struct forwarder *forwarder, uint64_t id) {
    const struct forwarded *later = find_forwarded(forwarder, id + REPLIES_AHEAD);
    if (later && later->job) job_prefetch(later->job);
}

static void end_loan(struct forwarded *place) {
    loan_end(place->loan);
    place->loan = NULL;
    place->keeps_value = false;
}

/* The job is about to end ahead of its reply, and then its client's input may go. */
static void part_with_job(struct forwarded *place) {
    place->job = NULL;
    if (LIKELY(!place->loan)) return;
    if (place->keeps_value)
        loan_take_copy(place->loan);
    else
        end_loan(place);
}

bool forward_recall_value(struct link *link, uint64_t id, struct value *value) {
    struct forwarded *place = find_forwarded(forwarder_of(link), id);
    if (!place || !place->keeps_value) return false;
    place->keeps_value = false;
    *value = loan_value(place->loan);
    return true;
}

bool forward_take_reply(struct link *link, const struct peer_reply *reply) {
    struct worker_core *core = link->core;
    struct forwarder *forwarder = forwarder_of(link);
    struct forwarded *place = find_forwarded(forwarder, reply->id);
    if (!place || !place->bytes || (place->job && !fits(place->job, reply))) return false;
    if (UNLIKELY(place->loan)) end_loan(place);
    struct forwarded answered = *place;
    *place = (struct forwarded){0};
    for (; !array_is_empty(&forwarder->sent) && !array_at(&forwarder->sent, 0)->bytes;
         forwarder->first_id++)
        array_drop_front(&forwarder->sent, 1);
    size_t *used_bytes = &forwarder->credit.used_bytes[answered.credit];
    if (UNLIKELY(*used_bytes >= core->credit_bytes) && answered.credit == CREDIT_READS)
        core->may_unblock |= *used_bytes - answered.bytes < core->credit_bytes;
    *used_bytes -= answered.bytes;
    if (!answered.job) return true;
    prefetch_after(forwarder, reply->id);
    if (UNLIKELY(reply->is_unreadable) && !job_is_write(answered.job))
        job_note_unreadable(core, answered.job, link->member);
    end_job(core, answered.job, reply);
    return true;
}

void forward_take_tail_reply(struct link *link, const struct peer_reply *reply) {
    struct forwarded *place = find_forwarded(forwarder_of(link), reply->id);
    struct job *job = place ? place->job : NULL;
    if (!job || !job_is_write(job) || !fits(job, reply)) return;
    part_with_job(place);
    prefetch_after(forwarder_of(link), reply->id);
    end_job(link->core, job, reply);
}

static void take_back_sent(struct link *link, bool reads, uint64_t due_ms) {
    ARRAY_FOR_EACH (place, &forwarder_of(link)->sent) {
        struct job *job = place->job;
        if (!job) continue;
        bool retries = reads && !job_is_write(job);
        if (!retries && job->deadline_ms > due_ms) continue;
        part_with_job(place);
        if (retries)
            job_finish(link->core, job, JOB_RETRY);
        else
            job_fail(link->core, job);
    }
}

void forward_tick(const struct link_set *links, struct link *link) {
    take_back_sent(link, link->is_slow, link->core->now_ms);
    take_back_queued(links, link);
    forward_release(link);
}

void forward_abandon(struct link *link) {
    CHECK(link->state == LINK_CLOSED);
    ARRAY_FOR_EACH (place, &forwarder_of(link)->sent)
        if (place->loan) end_loan(place);
    take_back_sent(link, true, UINT64_MAX);
    for (struct job *job; (job = job_queue_pop(&forwarder_of(link)->queued));)
        job_finish(link->core, job, JOB_RETRY);
}

NOINLINE void forward_touch_notice(const struct link_set *links, const struct key *key) {
    const struct ring *ring = links->core->ring;
    for (uint32_t i = 0; ring && i < ring->current[key->vnode].count; i++) {
        struct link *link = links_for_reads(links, ring->current[key->vnode].copies[i].member);
        if (!link || link_is_backed_up(link)) continue;
        message_put_key(&link->out, MESSAGE_TOUCH_NOTICE, key);
        link_send_later(link);
    }
}
