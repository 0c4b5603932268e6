#include "node/cluster/ring_feed.h"

#include "node/cluster/loop_thread.h"
#include "node/peer/frame_link.h"
#include "node/peer/timers.h"
#include "node/system/clock.h"
#include "ring/placement/ring_codec.h"

#include <sys/queue.h>

struct subscriber {
    struct control_task arrival;
    struct conn_socket socket; /* until it has arrived */
    LIST_ENTRY(subscriber) entry;
    struct ring_feed *feed;
    struct frame_link *link;
    uint64_t sent_serial; /* of the last ring that it was sent; 0: it has had no answer */
    uint64_t answered_ms;
    bool is_waiting; /* for the answer to a question */
};

struct ring_feed {
    struct loop_thread thread;
    struct control_task take_ring;
    _Atomic uint64_t lease_until_ms;

    pthread_mutex_t lock;      /* for the next three */
    struct ring *new_ring;     /* while it is set, `take_ring` is in the queue */
    struct ring_answer health; /* only what the status gives */
    struct ring_feed_stats stats;

    /* The feed thread's. */
    uv_timer_t beat;
    LIST_HEAD(, subscriber) subscribers;
    struct ring *unencoded; /* newer than `ring`, and not needed so far */
    struct buffer ring;
    uint64_t serial; /* of `ring`, from 1 */
    struct buffer answer;
};

static void forget(struct subscriber *subscriber) {
    struct ring_feed *feed = subscriber->feed;
    pthread_mutex_lock(&feed->lock);
    feed->stats.gateways--;
    pthread_mutex_unlock(&feed->lock);
    LIST_REMOVE(subscriber, entry);
    free(subscriber);
    if (LIST_EMPTY(&feed->subscribers)) uv_timer_stop(&feed->beat);
}

static void hang_up(struct subscriber *subscriber) {
    frame_link_close(subscriber->link);
    forget(subscriber);
}

/* Many rings differ only in what gateways are not told. */
static void encode_ring(struct ring_feed *feed) {
    if (!feed->unencoded) return;
    struct buffer bytes = {0};
    ring_put(&bytes, feed->unencoded);
    ring_drop(feed->unencoded);
    feed->unencoded = NULL;
    feed->serial += buffer_size(&bytes) != buffer_size(&feed->ring) ||
                    memcmp(buffer_data(&bytes), buffer_data(&feed->ring), buffer_size(&bytes)) != 0;
    buffer_free(&feed->ring);
    feed->ring = bytes;
}

static void answer(struct subscriber *subscriber) {
    struct ring_feed *feed = subscriber->feed;
    pthread_mutex_lock(&feed->lock);
    struct ring_answer news = feed->health;
    pthread_mutex_unlock(&feed->lock);
    subscriber->answered_ms = clock_now_ms();
    news.has_lease = subscriber->answered_ms < feed->lease_until_ms;
    news.ring = buffer_data(&feed->ring);
    news.ring_size = subscriber->sent_serial == feed->serial ? 0 : buffer_size(&feed->ring);
    subscriber->sent_serial = feed->serial;
    subscriber->is_waiting = false;
    buffer_clear(&feed->answer);
    ring_answer_put(&feed->answer, &news);
    struct control_frame frame = {FRAME_ANSWER, 0, buffer_data(&feed->answer),
                                  buffer_size(&feed->answer)};
    if (!frame_link_send(subscriber->link, &frame)) hang_up(subscriber);
}

static void answer_if_behind(struct subscriber *subscriber) {
    encode_ring(subscriber->feed);
    if (subscriber->is_waiting && subscriber->sent_serial != subscriber->feed->serial)
        answer(subscriber);
}

static void on_received(void *context, const struct control_frame *frame) {
    struct subscriber *subscriber = context;
    struct ring_feed *feed = subscriber->feed;
    struct gateway_traffic traffic;
    if (frame->type != FRAME_QUESTION || subscriber->is_waiting ||
        frame->size > RING_QUESTION_BYTES ||
        !ring_question_decode(frame->body, frame->size, &traffic)) {
        hang_up(subscriber);
        return;
    }
    pthread_mutex_lock(&feed->lock);
    feed->stats.traffic.get_hits += traffic.get_hits;
    feed->stats.traffic.get_misses += traffic.get_misses;
    feed->stats.traffic.cmd_set += traffic.cmd_set;
    pthread_mutex_unlock(&feed->lock);
    subscriber->is_waiting = true;
    answer_if_behind(subscriber);
}

static void on_ended(void *context, int error) {
    (void)error;
    forget(context);
}

static void visit_all(struct ring_feed *feed, void (*visit)(struct subscriber *subscriber)) {
    for (struct subscriber *at = LIST_FIRST(&feed->subscribers), *next = NULL; at; at = next) {
        next = LIST_NEXT(at, entry);
        visit(at);
    }
}

static void beat(struct subscriber *subscriber) {
    if (subscriber->is_waiting)
        answer(subscriber);
    else if (clock_now_ms() >= subscriber->answered_ms + RING_GATEWAY_SILENCE_MS)
        hang_up(subscriber);
}

static void on_beat(uv_timer_t *timer) {
    visit_all(CONTAINER_OF(timer, struct ring_feed, beat), beat);
}

static void on_arrival(struct control_task *task, bool delivered) {
    static const struct frame_handler handler = {on_received, on_ended};
    struct subscriber *subscriber = CONTAINER_OF(task, struct subscriber, arrival);
    struct ring_feed *feed = subscriber->feed;
    pthread_mutex_lock(&feed->lock);
    bool is_taken = delivered && feed->stats.gateways < RING_FEED_MOST_GATEWAYS;
    feed->stats.gateways += is_taken;
    pthread_mutex_unlock(&feed->lock);
    if (!is_taken) {
        conn_discard(subscriber->socket);
        free(subscriber);
        return;
    }
    if (LIST_EMPTY(&feed->subscribers))
        uv_timer_start(&feed->beat, on_beat, RING_BEAT_MS, RING_BEAT_MS);
    LIST_INSERT_HEAD(&feed->subscribers, subscriber, entry);
    subscriber->answered_ms = clock_now_ms();
    subscriber->link = frame_link_create(&handler, subscriber);
    frame_link_connect(subscriber->link, &feed->thread.loop, subscriber->socket);
}

void ring_feed_adopt(struct ring_feed *feed, struct conn_socket socket) {
    struct subscriber *subscriber = must_calloc(1, sizeof *subscriber);
    *subscriber = (struct subscriber){.arrival.run = on_arrival, .socket = socket, .feed = feed};
    control_queue_post(&feed->thread.queue, &subscriber->arrival);
}

static void take_ring(struct control_task *task, bool delivered) {
    struct ring_feed *feed = CONTAINER_OF(task, struct ring_feed, take_ring);
    ring_drop(feed->unencoded);
    pthread_mutex_lock(&feed->lock);
    feed->unencoded = feed->new_ring;
    feed->new_ring = NULL;
    pthread_mutex_unlock(&feed->lock);
    if (delivered) visit_all(feed, answer_if_behind);
}

void ring_feed_publish_ring(struct ring_feed *feed, struct ring *ring) {
    pthread_mutex_lock(&feed->lock);
    struct ring *skipped = feed->new_ring;
    feed->new_ring = ring_hold(ring);
    pthread_mutex_unlock(&feed->lock);
    if (!skipped) control_queue_post(&feed->thread.queue, &feed->take_ring);
    ring_drop(skipped);
}

void ring_feed_publish_lease(struct ring_feed *feed, uint64_t until_ms) {
    feed->lease_until_ms = until_ms;
}

void ring_feed_publish_status(struct ring_feed *feed, const struct cluster_status *status) {
    struct ring_answer health = {.is_whole = status->state == CLUSTER_OK};
    for (uint32_t i = 0; i < status->node_count; i++)
        if (status->nodes[i].is_leader)
            memcpy(health.leader, status->nodes[i].profile.name, sizeof health.leader);
    pthread_mutex_lock(&feed->lock);
    feed->health = health;
    pthread_mutex_unlock(&feed->lock);
}

struct ring_feed_stats ring_feed_read_stats(struct ring_feed *feed) {
    pthread_mutex_lock(&feed->lock);
    struct ring_feed_stats stats = feed->stats;
    pthread_mutex_unlock(&feed->lock);
    return stats;
}

struct ring_feed *ring_feed_create(struct failure *failure) {
    struct ring_feed *feed = must_calloc(1, sizeof *feed);
    *feed = (struct ring_feed){
        .take_ring.run = take_ring, .lock = PTHREAD_MUTEX_INITIALIZER, .serial = 1};
    if (!loop_thread_init(&feed->thread, failure)) {
        free(feed);
        return NULL;
    }
    uv_timer_init(&feed->thread.loop, &feed->beat);
    return feed;
}

void ring_feed_start(struct ring_feed *feed) {
    loop_thread_start(&feed->thread, "ring feed");
}

static void close_handles(struct loop_thread *thread) {
    struct ring_feed *feed = CONTAINER_OF(thread, struct ring_feed, thread);
    visit_all(feed, hang_up);
    uv_close((uv_handle_t *)&feed->beat, NULL);
}

void ring_feed_destroy(struct ring_feed *feed) {
    if (!feed) return;
    loop_thread_stop(&feed->thread, close_handles);
    ring_drop(feed->unencoded);
    buffer_free(&feed->ring);
    buffer_free(&feed->answer);
    free(feed);
}
