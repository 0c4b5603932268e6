#include "node/net/listener.h"

#include "base/check.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A failing accept costs as much as a good one, since the kernel makes the socket first. So the
 * listener takes one connection a turn, and only now and then tries whether more are waiting. */
enum { LARGEST_BATCH = 32, TURNS_PER_TRY = 8, REST_MS = 20 };

struct listener {
    uv_poll_t poll;
    uv_timer_t rest;
    struct listener_config config;
    int spare_fd;
    uint32_t batch, turns;
    uint64_t next_log_ms;
};

static void on_connection(uv_poll_t *poll, int status, int events);

static int take_connection(const struct listener *listener) {
    return accept4(listener->config.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_rested(uv_timer_t *rest) {
    struct listener *listener = CONTAINER_OF(rest, struct listener, rest);
    if (listener->spare_fd < 0) listener->spare_fd = eventfd(0, EFD_CLOEXEC);
    uv_poll_start(&listener->poll, UV_READABLE, on_connection);
}

/* Returns whether it could. Another thread may take the descriptor that this frees. */
static bool refuse_one(struct listener *listener) {
    if (listener->spare_fd < 0) return false;
    close(listener->spare_fd);
    int fd = take_connection(listener);
    if (fd >= 0) {
        const char *refusal = listener->config.refusal;
        if (refusal) (void)send(fd, refusal, strlen(refusal), MSG_NOSIGNAL);
        close(fd);
    }
    listener->spare_fd = eventfd(0, EFD_CLOEXEC);
    return fd >= 0;
}

static void handle_error(struct listener *listener, int error) {
    bool no_descriptors = error == EMFILE || error == ENFILE;
    if (!no_descriptors && error != ENOBUFS && error != ENOMEM) return;
    if (log_is_due(&listener->next_log_ms, uv_now(listener->poll.loop)))
        log_line(&listener->config.logger, LOG_LEVEL_WARNING, "refusing connections: %s%s",
                 strerror(error), no_descriptors ? "; raise the limit (ulimit -n)" : "");
    if (no_descriptors && refuse_one(listener)) return;
    uv_poll_stop(&listener->poll);
    uv_timer_start(&listener->rest, on_rested, REST_MS, 0);
}

static void on_connection(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    uint32_t batch = listener->batch + (++listener->turns % TURNS_PER_TRY == 0);
    if (batch > 1) listener->batch = MIN_OF(2 * batch, (uint32_t)LARGEST_BATCH);
    for (uint32_t i = 0; i < batch && !uv_is_closing((uv_handle_t *)poll); i++) {
        int fd = take_connection(listener);
        if (fd < 0) {
            listener->batch = MAX_OF(i, 1U);
            handle_error(listener, errno);
            return;
        }
        listener->config.accepted(listener->config.context, fd);
    }
}

struct listener *listener_open(uv_loop_t *loop, const struct listener_config *config) {
    struct listener *listener = must_calloc(1, sizeof *listener);
    *listener = (struct listener){.config = *config, .spare_fd = -1, .batch = 1};
    CHECK(uv_poll_init(loop, &listener->poll, config->fd) == 0);
    uv_timer_init(loop, &listener->rest);
    on_rested(&listener->rest);
    return listener;
}

static void on_rest_closed(uv_handle_t *rest) {
    free(CONTAINER_OF(rest, struct listener, rest));
}

static void on_poll_closed(uv_handle_t *poll) {
    uv_close((uv_handle_t *)&CONTAINER_OF(poll, struct listener, poll)->rest, on_rest_closed);
}

void listener_close(struct listener *listener) {
    if (listener->spare_fd >= 0) close(listener->spare_fd);
    uv_timer_stop(&listener->rest);
    uv_close((uv_handle_t *)&listener->poll, on_poll_closed);
}
