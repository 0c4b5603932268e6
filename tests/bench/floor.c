/* The kernel's floor: a server with no store, which costs little beyond its sockets.
 *
 * It takes the load generator's flags, listens on the first of --servers, and answers text `get`
 * and `set` as a full cache would. Like warmring, it reads all ready sockets and then replies. */
#include "base/buffer.h"
#include "tests/bench/load/workload.h"

#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_MAX = 256, READ_BYTES = 64 << 10 };

struct client {
    int fd;
    struct buffer in, out;
};

static struct workload workload;
static char header_end[32]; /* of every VALUE line */
static size_t header_end_size, value_bytes;

static void answer_get(struct buffer *out, const char *keys, const char *end) {
    size_t key_bytes = (size_t)workload.plan->key_bytes;
    for (const char *key = keys; key < end; key += key_bytes + 1) {
        char *at = buffer_reserve(out, key_bytes + value_bytes + FRAME_BYTES_MAX);
        at = mempcpy(mempcpy(at, "VALUE ", 6), key, key_bytes);
        at = mempcpy(at, header_end, header_end_size);
        const char *value =
            workload.shapes[codec_key_number(key + key_bytes) % WORKLOAD_SHAPES].value;
        buffer_commit(out, mempcpy(mempcpy(at, value, value_bytes), "\r\n", 2));
    }
    buffer_append(out, "END\r\n", 5);
}

static void answer_all(struct client *client) {
    for (struct buffer *in = &client->in;;) {
        const char *line = buffer_data(in);
        const char *feed = memchr(line, '\n', buffer_size(in));
        if (!feed) return;
        size_t size = (size_t)(feed + 1 - line) + (*line == 's' ? value_bytes + 2 : 0);
        if (size > buffer_size(in)) return;
        if (*line == 's')
            buffer_append(&client->out, "STORED\r\n", 8);
        else
            answer_get(&client->out, line + strlen("get "), feed - 1);
        buffer_consume(in, size);
    }
}

/* False if the client has gone, and is freed. */
static bool receive(struct client *client) {
    char *at = buffer_reserve(&client->in, READ_BYTES);
    ssize_t size = recv(client->fd, at, READ_BYTES, 0);
    if (size > 0) {
        buffer_commit(&client->in, at + size);
        answer_all(client);
        return true;
    }
    close(client->fd);
    buffer_free(&client->in);
    buffer_free(&client->out);
    free(client);
    return false;
}

/* Sockets block, so one send takes all, or the next read fails. */
static void reply(struct client *client) {
    (void)send(client->fd, buffer_data(&client->out), buffer_size(&client->out), MSG_NOSIGNAL);
    buffer_clear(&client->out);
}

static void watch(int epoll_fd, int fd, struct client *client) {
    struct epoll_event event = {EPOLLIN, {.ptr = client}};
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event)) err(1, "epoll_ctl");
}

static int listen_on(const struct sockaddr_in *address) {
    int fd = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) ||
        bind(fd, (const struct sockaddr *)address, sizeof *address) || listen(fd, SOMAXCONN))
        err(1, "listening");
    return fd;
}

int main(int argc, char **argv) {
    static struct plan plan;
    plan_parse(&plan, argc, argv);
    workload_init(&workload, &plan);
    value_bytes = (size_t)plan.value_bytes;
    header_end_size = (size_t)snprintf(header_end, sizeof header_end, " 0 %zu\r\n", value_bytes);
    int listener = listen_on(&plan.servers.items[0]), epoll_fd = epoll_create1(0);
    watch(epoll_fd, listener, NULL);
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        struct client *served[EVENTS_MAX];
        size_t served_count = 0;
        int count = epoll_wait(epoll_fd, events, EVENTS_MAX, -1);
        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;
            if (!client) {
                client = must_calloc(1, sizeof *client);
                client->fd = accept(listener, NULL, NULL);
                watch(epoll_fd, client->fd, client);
            } else if (receive(client)) {
                served[served_count++] = client;
            }
        }
        for (size_t i = 0; i < served_count; i++) reply(served[i]);
    }
}
