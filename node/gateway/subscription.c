#include "node/gateway/subscription.h"

#include "node/gateway/ring_order.h"
#include "node/gateway/search.h"
#include "node/peer/frame_link.h"
#include "node/peer/timers.h"
#include "node/system/clock.h"
#include "node/system/entropy.h"
#include "ring/placement/ring_codec.h"

/* It is dialling while it has a handshake, asking while it has a link, and else between rounds. */
struct subscription {
    struct handshaker *handshaker;
    struct resolver *seeds;
    struct subscription_host host;
    uv_timer_t timer; /* for the node's silence, or for the pause between rounds */
    struct handshake *handshake;
    struct frame_link *link;
    struct candidate node;
    bool is_following; /* this link has given a ring that was taken */

    struct search search;
    uint32_t pause_ms;
    uint32_t
        patience_ms; /* for each answer; it grows while all nodes seem silent, as under overload */
    uint64_t due_ms;
    uint64_t round_began_ms;
    bool met_silence;             /* in this round */
    uint64_t own_cluster_seen_ms; /* by a node with a lease, or at a seed */
    bool is_own_cluster_gone;     /* a whole round did not see it, and nor has any since */
    struct failure trouble;       /* the last, for the log */
    uint64_t next_log_ms;

    struct ring *ring; /* the last that was taken, or NULL */
    struct gateway_traffic reported;
};

static void try_next(struct subscription *subscription);
static void on_silence(uv_timer_t *timer);

static const struct logger *logger_of(const struct subscription *subscription) {
    return &subscription->handshaker->log.logger;
}

static void disconnect(struct subscription *subscription) {
    if (subscription->handshake) handshake_cancel(subscription->handshake);
    if (subscription->link) frame_link_close(subscription->link);
    subscription->handshake = NULL;
    subscription->link = NULL;
    subscription->is_following = false;
}

static void begin_round(struct subscription *subscription, const struct address *lost) {
    address_array seeds = {0};
    resolver_read(subscription->seeds, &seeds);
    search_begin_round(&subscription->search, &seeds, subscription->ring, lost);
    array_free(&seeds);
    subscription->round_began_ms = clock_now_ms();
    subscription->met_silence = false;
}

/* `why` completes a sentence that starts with the node's address. */
static void give_up(struct subscription *subscription, const char *why) {
    failure_set(&subscription->trouble, "%s: %s", address_format(&subscription->node.address).text,
                why);
    if (subscription->is_following) {
        log_line(logger_of(subscription), LOG_LEVEL_INFO, "lost the node at %s",
                 subscription->trouble.text);
        subscription->host.lost(subscription->host.context);
        resolver_set_settled(subscription->seeds, false);
        begin_round(subscription, &subscription->node.address);
    }
    disconnect(subscription);
    try_next(subscription);
}

static void await_node(struct subscription *subscription, uint32_t ms) {
    subscription->due_ms = clock_now_ms() + ms;
    uv_update_time(subscription->handshaker->loop);
    uv_timer_start(&subscription->timer, on_silence, ms, 0);
}

/* If this process was held up, the answer may be waiting to be read. */
static void on_silence(uv_timer_t *timer) {
    struct subscription *subscription = CONTAINER_OF(timer, struct subscription, timer);
    if (clock_now_ms() > subscription->due_ms + RING_BEAT_MS) {
        await_node(subscription, RING_BEAT_MS);
        return;
    }
    subscription->met_silence = true;
    give_up(subscription, "no answer in time");
}

static void ask(struct subscription *subscription) {
    struct gateway_traffic total = subscription->host.count_traffic(subscription->host.context);
    struct gateway_traffic *reported = &subscription->reported;
    struct buffer body = {0};
    ring_question_put(&body, &(struct gateway_traffic){total.get_hits - reported->get_hits,
                                                       total.get_misses - reported->get_misses,
                                                       total.cmd_set - reported->cmd_set});
    *reported = total;
    (void)frame_link_send(
        subscription->link,
        &(struct control_frame){FRAME_QUESTION, 0, buffer_data(&body), buffer_size(&body)});
    buffer_free(&body);
    await_node(subscription, subscription->patience_ms);
}

static void note_own_cluster(struct subscription *subscription) {
    subscription->own_cluster_seen_ms = clock_now_ms();
    subscription->is_own_cluster_gone = false;
}

/* Returns why the node is of no use, or NULL. */
static const char *judge(struct subscription *subscription, const struct ring *ring,
                         bool has_lease) {
    if (ring->vnodes != RING_VNODES) return "it has another number of vnodes";
    enum ring_order order =
        subscription->ring ? ring_order_of(ring, subscription->ring) : RING_IS_NO_OLDER;
    if (order == RING_IS_OLDER) return "its ring is older than this gateway's";
    if (order == RING_IS_NO_OLDER && subscription->node.is_seed) note_own_cluster(subscription);
    if (order == RING_IS_UNRELATED &&
        !(subscription->node.is_seed && subscription->is_own_cluster_gone))
        return "it is in another cluster";
    if (!has_lease) return "it has no quorum, or is stopping";
    if (order == RING_IS_UNRELATED)
        log_line(logger_of(subscription), LOG_LEVEL_WARNING,
                 "the cluster has gone, and --join now leads to another; following that one");
    return NULL;
}

/* A node that has just started may not have heard yet where all the others are. */
static void keep_known_addresses(struct ring *ring, const struct ring *old) {
    for (uint16_t i = 0; old && i < MIN_OF(ring->member_count, old->member_count); i++)
        if (!ring->members[i].address.port && ring->members[i].boot_id == old->members[i].boot_id)
            ring->members[i].address = old->members[i].address;
}

/* Returns why it did not, or NULL. */
static const char *take_ring(struct subscription *subscription, const struct ring_answer *answer) {
    struct ring *ring = ring_decode(answer->ring, answer->ring_size);
    const char *why =
        ring ? judge(subscription, ring, answer->has_lease) : "its ring is unreadable";
    if (why) {
        ring_drop(ring);
        return why;
    }
    keep_known_addresses(ring, subscription->ring);
    ring_drop(subscription->ring);
    subscription->ring = ring;
    if (subscription->is_following) return NULL;
    subscription->is_following = true;
    subscription->pause_ms = 0;
    subscription->patience_ms = RING_NODE_SILENCE_MS;
    resolver_set_settled(subscription->seeds, true);
    log_line(logger_of(subscription), LOG_LEVEL_INFO, "following the node at %s, from epoch %u",
             address_format(&subscription->node.address).text, ring->epoch);
    return NULL;
}

static void on_received(void *context, const struct control_frame *frame) {
    struct subscription *subscription = context;
    struct ring_answer answer = {0};
    const char *why = NULL;
    if (frame->type != FRAME_ANSWER || !ring_answer_decode(frame->body, frame->size, &answer))
        why = "its answer is unreadable";
    else if (answer.ring_size)
        why = take_ring(subscription, &answer);
    else if (!subscription->is_following)
        why = "it is not in a cluster yet";
    else if (!answer.has_lease)
        why = "it has no quorum, or is stopping";
    if (why) {
        give_up(subscription, why);
        return;
    }
    note_own_cluster(subscription);
    subscription->host.answered(subscription->host.context, &answer,
                                answer.ring_size ? subscription->ring : NULL);
    ask(subscription);
}

static void on_ended(void *context, int error) {
    struct subscription *subscription = context;
    subscription->link = NULL;
    give_up(subscription, error ? strerror(error) : "it closed the link");
}

static void on_handshake(void *context, const struct handshake_result *result) {
    static const struct frame_handler handler = {on_received, on_ended};
    struct subscription *subscription = context;
    subscription->handshake = NULL;
    if (result->outcome != HANDSHAKE_DONE) {
        give_up(subscription, result->reason);
        return;
    }
    subscription->link = frame_link_create(&handler, subscription);
    frame_link_connect(subscription->link, subscription->handshaker->loop, result->socket);
    ask(subscription);
}

static void on_pause_over(uv_timer_t *timer) {
    struct subscription *subscription = CONTAINER_OF(timer, struct subscription, timer);
    begin_round(subscription, &(struct address){0});
    try_next(subscription);
}

static void end_round(struct subscription *subscription) {
    subscription->is_own_cluster_gone =
        subscription->round_began_ms >= subscription->own_cluster_seen_ms + RING_CLUSTER_GONE_MS;
    if (*subscription->trouble.text && log_is_due(&subscription->next_log_ms, clock_now_ms()))
        log_line(logger_of(subscription), LOG_LEVEL_WARNING,
                 "no node gives a ring; will keep trying (%s)", subscription->trouble.text);
    if (subscription->met_silence)
        subscription->patience_ms = MIN_OF(2 * subscription->patience_ms, (uint32_t)HANDSHAKE_MS);
    uint32_t pause_ms = MAX_OF(2 * subscription->pause_ms, (uint32_t)RING_FIRST_PAUSE_MS);
    subscription->pause_ms = pause_ms = MIN_OF(pause_ms, (uint32_t)RING_LAST_PAUSE_MS);
    uv_timer_start(&subscription->timer, on_pause_over,
                   pause_ms - random_below(&subscription->search.random, pause_ms / 2), 0);
}

static void try_next(struct subscription *subscription) {
    if (!search_next(&subscription->search, &subscription->node)) {
        end_round(subscription);
        return;
    }
    subscription->handshake = handshake_dial(subscription->handshaker, &subscription->node.address,
                                             (struct link_purpose){.kind = LINK_RING},
                                             PEER_CONNECT_MS, on_handshake, subscription);
    await_node(subscription, subscription->patience_ms);
}

struct subscription *subscription_open(struct handshaker *handshaker, struct resolver *seeds,
                                       const struct subscription_host *host) {
    struct subscription *subscription = must_calloc(1, sizeof *subscription);
    *subscription = (struct subscription){.handshaker = handshaker,
                                          .seeds = seeds,
                                          .host = *host,
                                          .patience_ms = RING_NODE_SILENCE_MS,
                                          .search.random.state = entropy_draw()};
    uv_timer_init(handshaker->loop, &subscription->timer);
    on_pause_over(&subscription->timer);
    return subscription;
}

void subscription_note_seeds(struct subscription *subscription) {
    if (!subscription->handshake && !subscription->link) on_pause_over(&subscription->timer);
}

static void on_closed(uv_handle_t *timer) {
    struct subscription *subscription = CONTAINER_OF(timer, struct subscription, timer);
    search_free(&subscription->search);
    ring_drop(subscription->ring);
    free(subscription);
}

void subscription_close(struct subscription *subscription) {
    disconnect(subscription);
    uv_close((uv_handle_t *)&subscription->timer, on_closed);
}
