#include "node/peer/control_conns.h"

#include "base/hash.h"
#include "node/net/socket.h"

enum {
    BUCKETS = 256,
    CONNECT_MS = 1300, /* time for two SYNs */
    SILENCE_MS = 3000,
    REDIAL_GAP_MS = 100,
    IDLE_MS = 60000,

    /* A dying process closes its sockets one at a time, so the redial after a reset may still be
     * accepted, and then cut. It is the refusal that the agent is waiting for. */
    QUICK_REDIALS = 3,
};

struct stream {
    LIST_ENTRY(stream) entry;
    struct streams *streams;
    struct address to;
    uv_timer_t timer;          /* the next dial, or else the next look at whether it is idle */
    struct frame_link *link;   /* NULL while there is nothing to say */
    struct greeting *greeting; /* while it is being dialled */
    uint64_t used_ms, next_dial_ms, next_quick_ms;
    uint32_t quick_redials;
};

struct streams {
    struct greeter *greeter;
    struct streams_host host;
    LIST_HEAD(, stream) buckets[BUCKETS];
};

static void dial(struct stream *stream);
static void begin(struct stream *stream);

static uint64_t now_of(const struct stream *stream) {
    return uv_now(stream->timer.loop);
}

static void on_timer_closed(uv_handle_t *timer) {
    free(CONTAINER_OF(timer, struct stream, timer));
}

static void forget(struct stream *stream) {
    if (stream->greeting) greeting_cancel(stream->greeting);
    if (stream->link) frame_link_close(stream->link);
    LIST_REMOVE(stream, entry);
    uv_close((uv_handle_t *)&stream->timer, on_timer_closed);
}

static void on_idle_check(uv_timer_t *timer) {
    struct stream *stream = CONTAINER_OF(timer, struct stream, timer);
    if (now_of(stream) - stream->used_ms >= IDLE_MS) forget(stream);
}

static void report_loss(const struct stream *stream, enum stream_loss loss) {
    const struct streams_host *host = &stream->streams->host;
    host->lost(host->context, &stream->to, loss);
}

static void on_received(void *context, const struct frame *frame) {
    const struct stream *stream = context;
    const struct streams_host *host = &stream->streams->host;
    host->received(host->context, &stream->to, frame);
}

static void on_ended(void *context, int error) {
    struct stream *stream = context;
    stream->link = NULL;
    bool reset = socket_was_cut(error);
    report_loss(stream, reset ? STREAM_RESET : STREAM_FAILED);
    if (!reset) return;
    /* The first redial is at once; a peer that keeps hanging up must not spin the loop. */
    if (now_of(stream) >= stream->next_quick_ms) {
        stream->next_quick_ms = now_of(stream) + REDIAL_GAP_MS;
        stream->next_dial_ms = 0;
        stream->quick_redials = QUICK_REDIALS;
    }
    if (!stream->greeting) begin(stream);
}

static void on_greeted(void *context, const struct greeting_result *result) {
    struct stream *stream = context;
    stream->greeting = NULL;
    if (result->outcome == GREETING_CUT && stream->quick_redials) {
        stream->quick_redials--;
        dial(stream);
        return;
    }
    stream->quick_redials = 0;
    if (result->outcome == GREETING_DONE) {
        socket_limit_silence(result->socket.fd, SILENCE_MS);
        frame_link_connect(stream->link, stream->timer.loop, result->socket);
        return;
    }
    frame_link_close(stream->link);
    stream->link = NULL;
    report_loss(stream, result->outcome == GREETING_REFUSED ? STREAM_REFUSED : STREAM_FAILED);
}

static void dial(struct stream *stream) {
    stream->next_dial_ms = now_of(stream) + REDIAL_GAP_MS;
    stream->greeting =
        greeting_dial(stream->streams->greeter, &stream->to,
                      (struct link_purpose){.kind = LINK_CONTROL}, CONNECT_MS, on_greeted, stream);
    uv_timer_start(&stream->timer, on_idle_check, IDLE_MS / 4, IDLE_MS / 4);
}

static void on_dial_due(uv_timer_t *timer) {
    dial(CONTAINER_OF(timer, struct stream, timer));
}

/* Gives a stream that is neither open nor being dialled a queue, and dials as soon as allowed. */
static void begin(struct stream *stream) {
    static const struct frame_handler handler = {on_received, on_ended};
    if (!stream->link) stream->link = frame_link_create(&handler, stream);
    if (now_of(stream) >= stream->next_dial_ms)
        dial(stream);
    else
        uv_timer_start(&stream->timer, on_dial_due, stream->next_dial_ms - now_of(stream), 0);
}

static struct stream *stream_to(struct streams *streams, const struct address *to) {
    size_t bucket = hash_bytes(to->ip, sizeof to->ip, to->port) % BUCKETS;
    struct stream *stream = LIST_FIRST(&streams->buckets[bucket]);
    while (stream && !address_equal(&stream->to, to)) stream = LIST_NEXT(stream, entry);
    if (stream) return stream;
    stream = must_calloc(1, sizeof *stream);
    *stream = (struct stream){.streams = streams, .to = *to};
    uv_timer_init(streams->greeter->loop, &stream->timer);
    LIST_INSERT_HEAD(&streams->buckets[bucket], stream, entry);
    return stream;
}

bool streams_send(struct streams *streams, const struct address *to, const struct frame *frame) {
    struct stream *stream = stream_to(streams, to);
    stream->used_ms = now_of(stream);
    if (!stream->link) begin(stream);
    return frame_link_send(stream->link, frame);
}

struct streams *streams_create(struct greeter *greeter, const struct streams_host *host) {
    struct streams *streams = must_calloc(1, sizeof *streams);
    streams->greeter = greeter;
    streams->host = *host;
    return streams;
}

void streams_hang_up(struct streams *streams) {
    for (size_t i = 0; i < BUCKETS; i++)
        while (!LIST_EMPTY(&streams->buckets[i])) forget(LIST_FIRST(&streams->buckets[i]));
}

void streams_destroy(struct streams *streams) {
    streams_hang_up(streams);
    free(streams);
}
