#include "tests/sim/history.h"

#include "replication/copies/lifetime.h"
#include "tests/sim/rings.h"
#include "tests/sim/timeline.h"

#include <inttypes.h>

#define TOKEN_LIMIT (1ULL << 53)

struct trigger {
    event_handler *handler;
    void *subject;
};

struct history {
    struct world *world;
    struct timeline *timelines; /* by key */
    struct buffer flushes;      /* calls */
    struct trigger *triggers;   /* by node */
};

struct history *history_create(struct world *world) {
    struct history *history = world_alloc(world, 1, sizeof *history);
    history->world = world;
    history->timelines = world_alloc(world, world->config.keys, sizeof *history->timelines);
    history->triggers = world_alloc(world, world->config.nodes, sizeof *history->triggers);
    for (uint32_t i = 0; i < world->config.keys; i++) {
        struct timeline *timeline = &history->timelines[i];
        int size = snprintf(timeline->name, sizeof timeline->name, "k%u", i);
        timeline->key =
            (struct key){.data = timeline->name,
                         .size = (uint8_t)size,
                         .vnode = ring_vnode_of(timeline->name, (size_t)size, (struct hash_tag){0},
                                                world->config.vnodes)};
        buffer_append(&timeline->decisions, &(struct decision){0}, sizeof(struct decision));
    }
    return history;
}

void history_destroy(struct history *history) {
    for (uint32_t i = 0; i < history->world->config.keys; i++)
        buffer_free(&history->timelines[i].decisions);
    buffer_free(&history->flushes);
}

struct key history_key(const struct history *history, uint32_t key) {
    CHECK(key < history->world->config.keys);
    return history->timelines[key].key;
}

uint32_t history_key_number(const struct key *key) {
    uint32_t number = 0;
    for (size_t i = 1; i < key->size; i++) number = (number * 10) + (uint32_t)(key->data[i] - '0');
    return number;
}

uint64_t history_recall_token(const struct history *history, uint32_t key, uint32_t back) {
    const struct timeline *timeline = &history->timelines[key];
    uint32_t last = timeline_last(timeline);
    return timeline_at(timeline, last - MIN_OF(back, last))->after.token;
}

/* A store that never evicts may decline only a write that has not been acknowledged, or an item
 * of a memory file that no longer fits as the new store lays it out. */
void history_note_eviction(struct history *history, uint32_t key) {
    struct world *world = history->world;
    struct timeline *timeline = &history->timelines[key];
    uint32_t last = timeline_last(timeline);
    if (world->config.never_evicts && !world->is_loading &&
        timeline_last_acknowledged(timeline, last, world->now_ns) == last)
        return;
    TRACE(world, "n%u has no room for k%u", world->running->process->node->index, key);
    timeline->evicted_ns = world_stamp(world);
    /* The primary then also fails the key's other writes that still wait for that copy. */
    if (world->config.never_evicts) timeline->evicted_ns += MS(REQUEST_TIMEOUT_MS);
}

bool history_may_be_evicted(const struct history *history, uint32_t key) {
    const struct timeline *timeline = &history->timelines[key];
    uint32_t first = timeline_last_acknowledged(timeline, timeline_last(timeline), NEVER - 1);
    return timeline->evicted_ns > timeline_at(timeline, first)->stored_ns;
}

void history_note_flush(struct history *history, const struct call *call) {
    buffer_append(&history->flushes, (const void *)&call, sizeof(struct call *));
}

bool history_has_postponed_flush(const struct history *history) {
    uint32_t delayed = 0;
    for (size_t i = 0; i < LIST_COUNT(struct call *, &history->flushes); i++)
        delayed += LIST_ITEMS(struct call *, &history->flushes)[i]->request.ttl_s > 0;
    return delayed > 1;
}

void history_after_next_change(struct history *history, struct node *node, event_handler *handler,
                               void *subject) {
    history->triggers[node->index] = (struct trigger){handler, subject};
}

struct item_state item_state_of(const struct record *record) {
    if (record->kind == RECORD_DROP || record->ttl_ms < 0) return (struct item_state){0};
    return (struct item_state){.presence =
                                   store_record_is_visible(record) ? ITEM_PRESENT : ITEM_HELD,
                               .token = record->token,
                               .digest = value_digest(record->value),
                               .ttl_ms = record->ttl_ms,
                               .flags = record->flags,
                               .size = record->value.size};
}

/* Fails the world unless some decision accounts for the sighting. `who` ends in a node's name. */
static const struct decision *judge(struct history *history, const struct timeline *timeline,
                                    const struct sighting *sighting, const char *who,
                                    uint32_t node) {
    const char *fault = NULL;
    const struct decision *decision =
        timeline_explain(timeline, history->world, &history->flushes, sighting, &fault);
    if (decision) return decision;
    const struct call *acknowledged = timeline_at(timeline, sighting->first)->call;
    world_fail(history->world,
               "%s: %s n%u has value #%u (token %" PRIu64 ", %" PRId64
               " ms left) for %s in v%u after #%u was acknowledged%s%s",
               fault, who, node, sighting->state.flags, sighting->state.token,
               sighting->state.ttl_ms, timeline->name, timeline->key.vnode,
               acknowledged ? acknowledged->request.flags : 0, sighting->call ? ", in " : "",
               sighting->call ? call_describe(sighting->call).text : "");
    return NULL;
}

static struct sighting sight_now(const struct history *history, const struct timeline *timeline,
                                 const struct item_state *state) {
    uint64_t now_ns = history->world->now_ns;
    uint32_t last = timeline_last(timeline);
    return (struct sighting){.state = *state,
                             .from_ns = now_ns,
                             .to_ns = now_ns,
                             .first = timeline_last_acknowledged(timeline, last, now_ns),
                             .last = last};
}

void history_judge_copy(struct history *history, uint32_t key, const struct node *node,
                        const struct item_state *state) {
    const struct timeline *timeline = &history->timelines[key];
    struct sighting sighting = sight_now(history, timeline, state);
    judge(history, timeline, &sighting, "the copy on", node->index);
}

void history_judge_miss(struct history *history, uint32_t key) {
    const struct timeline *timeline = &history->timelines[key];
    struct sighting sighting = sight_now(history, timeline, &(struct item_state){0});
    sighting.by_read = true;
    judge(history, timeline, &sighting, "serving a read,",
          history->world->running->process->node->index);
}

/* Since when every copy that this process takes to be in sync has failed to read the item; or 0. */
static uint64_t find_unreadable_ns(const struct process *viewer, const struct timeline *timeline) {
    const struct ring *ring = viewer->ring;
    if (!timeline->unreadable_ns) return 0;
    if (!ring) return viewer->node->is_gateway ? 0 : timeline->unreadable_ns[viewer->node->index];
    const struct placement *placement = &ring->current[timeline->key.vnode];
    uint64_t since_ns = NEVER;
    for (const struct ring_copy *copy = placement->copies;
         copy < placement->copies + placement->count; copy++) {
        const struct node *node =
            rings_find_node(viewer->world->rings, &ring->members[copy->member]);
        if (copy->in_sync)
            since_ns = MIN_OF(since_ns, node ? timeline->unreadable_ns[node->index] : 0);
    }
    return since_ns == NEVER ? 0 : since_ns;
}

void history_note_unreadable(struct history *history, uint32_t key) {
    struct world *world = history->world;
    const struct process *process = world->running->process;
    struct timeline *timeline = &history->timelines[key];
    TRACE(world, "n%u cannot read k%u", process->node->index, key);
    if (!timeline->unreadable_ns)
        timeline->unreadable_ns = world_alloc(world, world->config.nodes, sizeof(uint64_t));
    timeline->unreadable_ns[process->node->index] = world_stamp(world);
    timeline->all_unreadable_ns =
        MAX_OF(timeline->all_unreadable_ns, find_unreadable_ns(process, timeline));
}

static bool was_unreadable(const struct timeline *timeline, const struct call *read) {
    return MAX_OF(timeline->all_unreadable_ns,
                  find_unreadable_ns(read->pipeline->worker->thread.process, timeline)) >
           read->pipeline->sent_ns;
}

static bool is_same_request(const struct request *sent, const struct request *decided) {
    return sent->op == decided->op && sent->options == (decided->options & REQUEST_OPTIONS_MASK) &&
           history_key_number(&sent->key) == history_key_number(&decided->key) &&
           sent->value_size == decided->value_size && sent->ttl_s == decided->ttl_s &&
           sent->vivify_ttl_s == decided->vivify_ttl_s && sent->recache_s == decided->recache_s &&
           sent->token == decided->token && sent->new_token == decided->new_token &&
           sent->delta == decided->delta && sent->initial == decided->initial &&
           (!sent->value || !memcmp(sent->value, decided->value, sent->value_size));
}

static const char *judge_token(const struct timeline *timeline, const struct decision *decision) {
    const struct item_state *item = &decision->after;
    if (item->presence != ITEM_PRESENT) return NULL;
    if (item->token >= TOKEN_LIMIT) return "token too large";
    for (uint32_t i = timeline_last(timeline); i; i--) {
        const struct item_state *old = &timeline_at(timeline, i)->after;
        if (old->presence == ITEM_PRESENT && old->token == item->token)
            return old->digest == item->digest ? NULL : "token of another value";
    }
    return NULL;
}

static const char *judge_request(const struct timeline *timeline, const struct request *request,
                                 const struct decision *decision) {
    const struct call *call = decision->call;
    if (call->decision && !request_is_read(request)) return "applied twice";
    if (call->answered_ns != NEVER &&
        MIN_OF(call->waited_ns, call->answered_ns - call->started_ns) >=
            MS(REQUEST_TIMEOUT_MS) * 1000 / (1000 - CLOCK_DRIFT_PERMILLE) &&
        !request_is_read(request))
        return "applied after its timeout";
    if (!is_same_request(&call->request, request)) return "changed on its way";
    if (request->op == OP_ADD && !(request->options & REQUEST_COMPARE) &&
        decision->result.status == STATUS_OK && decision->before.presence != ITEM_ABSENT)
        return "lock taken twice";
    return judge_token(timeline, decision);
}

/* A lifetime that a write gives counts from when the client's node took up the request. A store
 * with REQUEST_INVALIDATE may or may not give one. */
static void date_lifetime(struct decision *decision) {
    const struct call *call = decision->call;
    const struct request *request = &call->request;
    decision->aged_from_ns[0] = decision->aged_from_ns[1] = decision->decided_ns;
    if (!lifetime_given_s(request, &decision->result)) return;
    decision->aged_from_ns[0] = call->pipeline->sent_ns;
    if (request->op == OP_SET && (request->options & REQUEST_INVALIDATE)) return;
    uint64_t started_ns =
        call->answered_ns == NEVER ? call->pipeline->started_ns : call->started_ns;
    decision->aged_from_ns[1] = MIN_OF(started_ns, decision->decided_ns);
}

static void pull_trigger(struct history *history, uint32_t node) {
    struct world *world = history->world;
    struct trigger *trigger = &history->triggers[node];
    if (!trigger->handler) return;
    world_post(world, world->now_ns + world_between(world, 0, US(60) + world->config.latency_ns),
               trigger->handler, trigger->subject);
    trigger->handler = NULL;
}

void history_judge_decision(struct history *history, const struct request *request,
                            const struct item_state *before, const struct item_state *after,
                            const struct result *result) {
    struct world *world = history->world;
    const struct worker *worker = CONTAINER_OF(world->running, struct worker, thread);
    struct timeline *timeline = &history->timelines[history_key_number(&request->key)];
    struct call *call = clients_find(world->clients, request->flags);
    uint64_t started_ns = world->now_ns;
    CHECK(call);
    struct decision decision = {.call = call,
                                .before = *before,
                                .after = *after,
                                .result = *result,
                                .result_digest =
                                    result->marks & RESULT_BYTES ? value_digest(result->value) : 0,
                                .decided_ns = world_stamp(world),
                                .acknowledged_ns = NEVER,
                                .cluster_id = worker->cluster_id,
                                .epoch = worker->epoch,
                                .node = worker->thread.process->node->index};
    TRACE(world, "n%u.%u decides %s: value #%u becomes #%u, token %" PRIu64 ", %" PRId64 " ms left",
          decision.node, worker->index, call_describe(call).text, before->flags, after->flags,
          after->token, after->ttl_ms);
    date_lifetime(&decision);
    struct sighting sighting = sight_now(history, timeline, before);
    sighting.call = call;
    const struct decision *source = judge(history, timeline, &sighting, "primary", decision.node);
    decision.born_ns = source && before->presence != ITEM_ABSENT ? source->born_ns : world->now_ns;
    bool stores = request->op >= OP_SET && request->op <= OP_REPLACE && result->status == STATUS_OK;
    decision.stored_ns =
        source && before->presence != ITEM_ABSENT && !stores ? source->stored_ns : started_ns;
    const char *fault = judge_request(timeline, request, &decision);
    if (fault) world_fail(world, "%s: %s, on n%u", fault, call_describe(call).text, decision.node);
    buffer_append(&timeline->decisions, &decision, sizeof decision);
    call->decision = timeline_last(timeline);
    if (before->token != after->token) pull_trigger(history, decision.node);
}

static struct decision *decision_of(const struct history *history, const struct call *call) {
    return call->decision ? timeline_at(&history->timelines[call->key], call->decision) : NULL;
}

static const struct decision *acknowledged_decision_of(const struct history *history,
                                                       const struct call *call) {
    const struct decision *decision = decision_of(history, call);
    return decision && decision->acknowledged_ns != NEVER ? decision : NULL;
}

static bool is_plain(const struct call *call) {
    const struct request *request = &call->request;
    return (request->op == OP_GET || request->op == OP_SET || request->op == OP_DELETE ||
            request->op == OP_INSPECT || request->op == OP_NONE) &&
           !(request->options & ~(unsigned)(REQUEST_VALUE | REQUEST_NO_BUMP | REQUEST_CLAIM));
}

static bool is_last_write(const struct call *call) {
    for (const struct call *later = call + 1; later < call->pipeline->calls + call->pipeline->count;
         later++)
        if (later->request.op != OP_NONE && !request_is_read(&later->request)) return false;
    return !request_is_read(&call->request);
}

static bool is_unconditional(const struct call *call) {
    const struct request *request = &call->request;
    bool extends = request->op == OP_APPEND || request->op == OP_PREPEND;
    return is_plain(call) || (extends && !(request->options & ~(unsigned)REQUEST_VALUE)) ||
           (request->op == OP_GET &&
            !(request->options &
              ~(unsigned)(REQUEST_VALUE | REQUEST_NO_BUMP | REQUEST_CLAIM | REQUEST_TOUCH)));
}

/* Whether they and all between are unconditional, or are the same conditional write. */
static bool are_of_one_run(const struct call *earlier, const struct call *later) {
    bool unconditional = is_unconditional(earlier);
    uint8_t op = earlier->request.op;
    if (!unconditional && (op == OP_GET || op == OP_FLUSH)) return false;
    for (const struct call *call = earlier + 1; call <= later; call++) {
        if (call->request.op == OP_NONE) continue;
        if (is_unconditional(call) != unconditional || (!unconditional && call->request.op != op))
            return false;
    }
    return true;
}

/* Whether `earlier` must take effect before `later`, which follows it in a batch. */
static bool must_precede(const struct call *earlier, const struct call *later) {
    bool unlocks = is_last_write(later) ||
                   (later->request.op == OP_DELETE && earlier->request.op != OP_DELETE);
    return earlier->key == later->key || !are_of_one_run(earlier, later) ||
           (unlocks && !request_is_read(&earlier->request));
}

/* Store, then unlock; lock, then read. The read follows `lock`, so it must see what the clients who
 * wrote the lock's key just before had stored on their way. */
static uint32_t last_stored_before(const struct history *history, const struct call *lock,
                                   uint32_t key) {
    const struct timeline *timeline = &history->timelines[lock->key];
    uint32_t last = 0;
    for (uint32_t i = lock->decision; i && i + 4 > lock->decision; i--) {
        const struct decision *unlock = timeline_at(timeline, i);
        if (unlock->acknowledged_ns == NEVER) continue;
        for (const struct call *store = unlock->call->pipeline->calls; store < unlock->call;
             store++)
            if (store->key == key && acknowledged_decision_of(history, store) &&
                must_precede(store, unlock->call))
                last = MAX_OF(last, store->decision);
    }
    return last;
}

/* Narrows what a read may see by the requests around it on its connection. */
static void apply_batch_order(const struct history *history, const struct call *read,
                              struct sighting *sighting) {
    const struct timeline *timeline = &history->timelines[read->key];
    const struct pipeline *pipeline = read->pipeline;
    for (const struct call *other = pipeline->calls; other < read; other++) {
        const struct decision *decision = acknowledged_decision_of(history, other);
        /* A plain get that turns out to need the primary is decided later, and binds nobody. */
        if (!decision || !must_precede(other, read) ||
            (is_plain(other) && request_is_read(&other->request)))
            continue;
        sighting->from_ns = MAX_OF(sighting->from_ns, decision->decided_ns);
        if (other->key == read->key) sighting->first = MAX_OF(sighting->first, other->decision);
        if (is_plain(other)) continue;
        uint32_t stored = last_stored_before(history, other, read->key);
        sighting->first = MAX_OF(sighting->first, stored);
    }
    for (const struct call *other = read + 1; other < pipeline->calls + pipeline->count; other++)
        if (other->key == read->key && other->decision && !request_is_read(&other->request))
            sighting->last = MIN_OF(sighting->last, other->decision - 1);
    uint32_t known =
        timeline_last_acknowledged(timeline, timeline_last(timeline), sighting->from_ns);
    sighting->first = MAX_OF(sighting->first, known);
}

static bool is_owed(const struct history *history, const struct call *call, enum service service) {
    return history->world->service >= service &&
           call->pipeline->worker->thread.process->node->trusted;
}

static void judge_read(struct history *history, const struct call *call) {
    const struct timeline *timeline = &history->timelines[call->key];
    const struct result *result = &call->result;
    struct sighting sighting = {.from_ns = call->pipeline->sent_ns,
                                .to_ns = call->answered_ns,
                                .last = timeline_last(timeline),
                                .call = call,
                                .by_read = true};
    if (result->status == STATUS_OK)
        sighting.state = (struct item_state){
            .presence = ITEM_PRESENT,
            .token = result->token,
            .digest = call->digest,
            .ttl_ms = result->ttl_s < 0 ? TTL_FOREVER : MAX_OF(result->ttl_s * 1000LL, 1),
            .flags = result->flags,
            .size = result->value.size};
    else if (was_unreadable(timeline, call) ||
             !is_owed(history, call,
                      is_plain(call) && !(call->request.options & REQUEST_CLAIM) ? SERVICE_READS
                                                                                 : SERVICE_FULL))
        return;
    apply_batch_order(history, call, &sighting);
    judge(history, timeline, &sighting, "the client of",
          call->pipeline->worker->thread.process->node->index);
}

static bool is_result_of(const struct call *call, const struct decision *decision) {
    const struct result *got = &call->result;
    const struct result *made = &decision->result;
    unsigned marks = RESULT_WON | RESULT_STALE | RESULT_CLAIMED | RESULT_CREATED | RESULT_BYTES;
    return got->status == made->status && got->token == made->token &&
           got->number == made->number && got->flags == made->flags && got->ttl_s == made->ttl_s &&
           got->value.size == made->value.size && call->digest == decision->result_digest &&
           !((got->marks ^ made->marks) & marks);
}

static const char *judge_acknowledged(const struct history *history, const struct call *call) {
    const struct timeline *timeline = &history->timelines[call->key];
    const struct decision *decision = decision_of(history, call);
    for (const struct call *earlier = call->pipeline->calls; earlier < call; earlier++) {
        const struct decision *other = acknowledged_decision_of(history, earlier);
        if (other && other->decided_ns > decision->decided_ns && must_precede(earlier, call))
            return "overtook an earlier request";
    }
    if (!(call->result.marks & RESULT_WON)) return NULL;
    for (uint32_t i = 1; i <= timeline_last(timeline); i++) {
        const struct decision *other = timeline_at(timeline, i);
        if (other != decision && other->acknowledged_ns != NEVER &&
            (other->result.marks & RESULT_WON) && other->result.token == call->result.token)
            return "second winner";
    }
    return NULL;
}

/* An acknowledgement also binds the decisions that were made while it travelled. */
static void acknowledge(struct history *history, const struct call *call) {
    const struct timeline *timeline = &history->timelines[call->key];
    decision_of(history, call)->acknowledged_ns = call->answered_ns;
    const char *fault = judge_acknowledged(history, call);
    if (fault) world_fail(history->world, "%s: %s", fault, call_describe(call).text);
    for (uint32_t i = call->decision + 1; i <= timeline_last(timeline); i++) {
        const struct decision *later = timeline_at(timeline, i);
        struct sighting sighting = {.state = later->before,
                                    .from_ns = later->decided_ns,
                                    .to_ns = later->decided_ns,
                                    .first = call->decision,
                                    .last = i - 1,
                                    .call = later->call};
        judge(history, timeline, &sighting, "earlier, primary", later->node);
    }
}

/* A miss may stand for a timeout, so it proves a decision only where no request may fail. */
static const char *judge_get(struct history *history, const struct call *call) {
    const struct decision *decision = decision_of(history, call);
    bool missed = call->result.status != STATUS_OK;
    if (decision && is_result_of(call, decision)) {
        if (!missed || is_owed(history, call, SERVICE_FULL)) acknowledge(history, call);
        return NULL;
    }
    if (call->result.marks & (RESULT_WON | RESULT_CREATED)) return "won without a decision";
    if (!missed && !request_is_read(&call->request)) return "touched without a decision";
    judge_read(history, call);
    return NULL;
}

static const char *judge_result(struct history *history, const struct call *call) {
    uint8_t op = call->request.op;
    if (op == OP_NONE) return NULL;
    if (call->result.status == STATUS_NEEDS_WRITE) return "internal status";
    if (call->result.status == STATUS_UNAVAILABLE)
        return is_owed(history, call, SERVICE_FULL) ? "failed request" : NULL;
    if (op == OP_FLUSH) return call->result.status == STATUS_OK ? NULL : "wrong answer";
    if (op == OP_GET || op == OP_INSPECT) return judge_get(history, call);
    const struct decision *decision = decision_of(history, call);
    if (!decision) return "answered without a decision";
    bool was_declined = history->world->config.never_evicts &&
                        call->result.status == STATUS_NO_MEMORY &&
                        decision->result.status == STATUS_OK;
    if (was_declined) return NULL;
    if (!is_result_of(call, decision)) return "wrong answer";
    acknowledge(history, call);
    return NULL;
}

void history_judge_answer(struct history *history, const struct call *call) {
    const char *fault = judge_result(history, call);
    if (fault) world_fail(history->world, "%s: %s", fault, call_describe(call).text);
}
