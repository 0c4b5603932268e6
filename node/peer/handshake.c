#include "node/peer/handshake.h"

#include "node/net/socket.h"
#include "node/net/tls_stream.h"
#include "node/peer/link_tls.h"
#include "node/system/clock.h"

#include <errno.h>
#include <openssl/ssl3.h>

/* The kind in the answer to a dialler that did not start with TLS, where it should have. */
enum { KIND_NEEDS_KEY = 0 };

struct hello {
    uint8_t magic, version, kind, zero;
    uint32_t number;
};

struct greeting {
    struct channel channel;
    uv_timer_t deadline;
    struct greeter *greeter;
    LIST_ENTRY(greeting) entry; /* of a stranger */
    struct address peer;
    struct link_purpose purpose;
    greeting_fn *done; /* NULL once it has ended */
    void *context;
    uint32_t connect_ms;
    size_t key_index;
    struct hello heard;
    size_t heard_size;
    bool accepted, will_retry;
};

static const char not_a_peer[] = "something else listens there";

static void dial(struct greeting *greeting);

static bool starts_tls(uint8_t byte) {
    return byte == SSL3_RT_HANDSHAKE || byte == SSL3_RT_ALERT;
}

static void end(struct greeting *greeting) {
    greeting->done = NULL;
    uv_timer_stop(&greeting->deadline);
    channel_close(&greeting->channel);
    if (!greeting->accepted) return;
    LIST_REMOVE(greeting, entry);
    greeting->greeter->stranger_count--;
}

static void finish(struct greeting *greeting, struct greeting_result result) {
    greeting_fn *done = greeting->done;
    end(greeting);
    if (!greeting->accepted || result.outcome == GREETING_DONE) done(greeting->context, &result);
}

static void fail(struct greeting *greeting, enum greeting_outcome outcome, const char *reason) {
    finish(greeting, (struct greeting_result){.outcome = outcome, .reason = reason});
}

static void fail_for(struct greeting *greeting, enum mismatch mismatch) {
    bool is_tool = greeting->heard.magic == PEER_MAGIC && greeting->heard.kind == LINK_ADMIN;
    enum mismatch_source source = MISMATCH_AT_PEER_PORT;
    if (greeting->accepted) source = is_tool ? MISMATCH_FROM_TOOL : MISMATCH_FROM_CALLER;
    mismatch_report(&greeting->greeter->log, &greeting->peer, source, mismatch, clock_now_ms());
    fail(greeting, GREETING_MISMATCH, mismatch_text(mismatch));
}

static struct hello hello_for(struct link_purpose purpose) {
    return (struct hello){PEER_MAGIC, PEER_WIRE_VERSION, (uint8_t)purpose.kind, 0,
                          htobe32(purpose.number)};
}

/* A new socket always has room for this. Any failure shows in the next read. */
static void say_hello(struct greeting *greeting) {
    struct hello hello = hello_for(greeting->purpose);
    struct outbox outbox = {0};
    buffer_append(&outbox.bytes, &hello, sizeof hello);
    (void)channel_send(&greeting->channel, &outbox);
    outbox_free(&outbox);
}

static void on_opened(struct channel *channel) {
    struct greeting *greeting = CONTAINER_OF(channel, struct greeting, channel);
    if (!greeting->accepted) say_hello(greeting);
}

static void handle_failed_handshake(struct greeting *greeting) {
    uint8_t first_byte = greeting->channel.socket.tls->first_byte;
    if (!starts_tls(first_byte) && first_byte != PEER_MAGIC) {
        fail(greeting, GREETING_FAILED, not_a_peer);
        return;
    }
    if (greeting->accepted) {
        struct hello hello =
            hello_for((struct link_purpose){.kind = (enum link_kind)KIND_NEEDS_KEY});
        (void)send(greeting->channel.socket.fd, &hello, sizeof hello, MSG_NOSIGNAL);
    } else if (++greeting->key_index < greeting->greeter->keyring->count) {
        uv_timer_stop(&greeting->deadline);
        channel_close(&greeting->channel); /* on_closed dials again */
        return;
    }
    if (greeting->will_retry)
        end(greeting);
    else
        fail_for(greeting, starts_tls(first_byte) ? MISMATCH_OTHER_KEY : MISMATCH_THEY_LACK_KEY);
}

static void on_failed(struct channel *channel) {
    struct greeting *greeting = CONTAINER_OF(channel, struct greeting, channel);
    int error = channel->error;
    /* A peer without a key hangs up on TLS, perhaps before this end has said what is wrong. */
    const struct tls_stream *tls = channel->socket.tls;
    if (error == EPROTO || (tls && tls->first_byte == PEER_MAGIC))
        handle_failed_handshake(greeting);
    else if (error == ECONNREFUSED)
        fail(greeting, GREETING_REFUSED, channel_error_text(channel));
    else if (socket_was_cut(error))
        fail(greeting, GREETING_CUT, channel_error_text(channel));
    else
        fail(greeting, GREETING_FAILED, channel_error_text(channel));
}

static void hear_hello(struct greeting *greeting) {
    struct hello hello = greeting->heard;
    bool is_tls = starts_tls(hello.magic);
    if (!is_tls && hello.magic != PEER_MAGIC) {
        fail(greeting, GREETING_FAILED, not_a_peer);
        return;
    }
    if (greeting->accepted) {
        greeting->purpose = (struct link_purpose){hello.kind, be32toh(hello.number)};
        say_hello(greeting);
    }
    if (is_tls || hello.kind == KIND_NEEDS_KEY)
        fail_for(greeting, MISMATCH_WE_LACK_KEY);
    else if (hello.version != PEER_WIRE_VERSION)
        fail_for(greeting, MISMATCH_VERSION);
    else if (hello.kind > LINK_ADMIN)
        fail(greeting, GREETING_FAILED, "an unknown kind of link");
    else
        finish(greeting, (struct greeting_result){.outcome = GREETING_DONE,
                                                  .socket = channel_detach(&greeting->channel),
                                                  .purpose = greeting->purpose});
}

static void on_readable(struct channel *channel) {
    struct greeting *greeting = CONTAINER_OF(channel, struct greeting, channel);
    ssize_t size = channel_read(channel, (char *)&greeting->heard + greeting->heard_size,
                                sizeof greeting->heard - greeting->heard_size);
    if (size < 0)
        on_failed(channel);
    else if ((greeting->heard_size += (size_t)size) == sizeof greeting->heard)
        hear_hello(greeting);
}

static void on_writable(struct channel *channel) {
    (void)channel;
}

static void on_deadline_closed(uv_handle_t *deadline) {
    free(CONTAINER_OF(deadline, struct greeting, deadline));
}

static void on_closed(struct channel *channel) {
    struct greeting *greeting = CONTAINER_OF(channel, struct greeting, channel);
    if (greeting->done)
        dial(greeting);
    else
        uv_close((uv_handle_t *)&greeting->deadline, on_deadline_closed);
}

static const struct channel_handler handler = {on_opened, on_readable, on_writable, on_failed,
                                               on_closed};

static void on_deadline(uv_timer_t *deadline) {
    fail(CONTAINER_OF(deadline, struct greeting, deadline), GREETING_FAILED, "no answer in time");
}

static void on_connect_deadline(uv_timer_t *deadline) {
    const struct greeting *greeting = CONTAINER_OF(deadline, struct greeting, deadline);
    if (socket_remote_address(greeting->channel.socket.fd).port)
        uv_timer_start(deadline, on_deadline, GREETING_MS, 0);
    else
        on_deadline(deadline);
}

static void dial(struct greeting *greeting) {
    const struct greeter *greeter = greeting->greeter;
    SSL *ssl = greeter->tls ? link_tls_dial(greeter->tls, greeting->key_index) : NULL;
    greeting->heard_size = 0;
    channel_dial(&greeting->channel, greeter->loop, &handler, &greeting->peer, ssl);
    uv_timer_start(&greeting->deadline, on_connect_deadline, greeting->connect_ms, 0);
}

static struct greeting *create(struct greeter *greeter, struct address peer, greeting_fn *done,
                               void *context) {
    struct greeting *greeting = must_calloc(1, sizeof *greeting);
    *greeting =
        (struct greeting){.greeter = greeter, .peer = peer, .done = done, .context = context};
    uv_timer_init(greeter->loop, &greeting->deadline);
    return greeting;
}

struct greeting *greeting_dial(struct greeter *greeter, const struct address *to,
                               struct link_purpose purpose, uint32_t connect_ms, greeting_fn *done,
                               void *context) {
    struct greeting *greeting = create(greeter, *to, done, context);
    greeting->purpose = purpose;
    greeting->connect_ms = connect_ms;
    dial(greeting);
    return greeting;
}

void greeting_cancel(struct greeting *greeting) {
    end(greeting);
}

void greeting_accept(struct greeter *greeter, int fd, greeting_fn *done, void *context) {
    if (greeter->stranger_count == GREETING_MOST_STRANGERS) {
        struct greeting *oldest = LIST_FIRST(&greeter->strangers);
        while (LIST_NEXT(oldest, entry)) oldest = LIST_NEXT(oldest, entry);
        end(oldest);
    }
    struct greeting *greeting = create(greeter, socket_remote_address(fd), done, context);
    greeting->accepted = true;
    LIST_INSERT_HEAD(&greeter->strangers, greeting, entry);
    greeter->stranger_count++;
    SSL *ssl = greeter->tls ? link_tls_accept(greeter->tls, &greeting->will_retry) : NULL;
    channel_open(&greeting->channel, greeter->loop, &handler, fd, ssl);
    uv_timer_start(&greeting->deadline, on_deadline, GREETING_MS, 0);
}

void greeter_drop_strangers(struct greeter *greeter) {
    while (greeter->stranger_count) end(LIST_FIRST(&greeter->strangers));
}
