#include "node/cluster/greeter.h"

#include "node/cluster/loop_thread.h"
#include "node/net/listener.h"
#include "node/system/clock.h"

#include <semaphore.h>

struct greeter {
    struct loop_thread thread;
    struct greeter_config config;
    struct handshaker handshaker;
    struct listener *listener;

    /* A greeter_listen under way. */
    struct control_task listen;
    int fd;
    sem_t has_listened;
};

/* The end of a handshake, on its way to the config's queue. */
struct greeting {
    struct control_task task;
    struct greeter *greeter;
    struct handshake_result result;
    struct address stranger;
    enum mismatch mismatch;
};

static void post(struct greeting greeting) {
    struct greeting *copy = must_calloc(1, sizeof *copy);
    *copy = greeting;
    control_queue_post(greeting.greeter->config.queue, &copy->task);
}

static void tell_arrival(struct control_task *task, bool delivered) {
    struct greeting *greeting = CONTAINER_OF(task, struct greeting, task);
    const struct greeter_config *config = &greeting->greeter->config;
    if (delivered)
        config->arrived(config->context, greeting->result.socket, &greeting->result.purpose);
    else
        conn_discard(greeting->result.socket);
    free(greeting);
}

static void on_handshake(void *greeter, const struct handshake_result *result) {
    post((struct greeting){.task.run = tell_arrival, .greeter = greeter, .result = *result});
}

static void tell_mismatch(struct control_task *task, bool delivered) {
    struct greeting *greeting = CONTAINER_OF(task, struct greeting, task);
    if (delivered)
        mismatch_report(&greeting->greeter->config.like->log, &greeting->stranger,
                        MISMATCH_FROM_CALLER, greeting->mismatch, clock_now_ms());
    free(greeting);
}

static void on_mismatch(void *greeter, const struct address *peer, enum mismatch mismatch) {
    post((struct greeting){
        .task.run = tell_mismatch, .greeter = greeter, .stranger = *peer, .mismatch = mismatch});
}

static void on_accepted(void *context, int fd) {
    struct greeter *greeter = context;
    handshake_accept(&greeter->handshaker, fd, on_handshake, greeter);
}

static void change_listener(struct control_task *task, bool delivered) {
    CHECK(delivered);
    struct greeter *greeter = CONTAINER_OF(task, struct greeter, listen);
    if (greeter->listener) listener_close(greeter->listener);
    struct listener_config config = {.fd = greeter->fd,
                                     .accepted = on_accepted,
                                     .context = greeter,
                                     .logger = greeter->config.like->log.logger};
    greeter->listener = config.fd < 0 ? NULL : listener_open(&greeter->thread.loop, &config);
    if (config.fd < 0) handshaker_drop_strangers(&greeter->handshaker);
    sem_post(&greeter->has_listened);
}

void greeter_listen(struct greeter *greeter, int fd) {
    greeter->fd = fd;
    control_queue_post(&greeter->thread.queue, &greeter->listen);
    while (sem_wait(&greeter->has_listened) != 0) {
    }
}

struct greeter *greeter_create(const struct greeter_config *config, struct failure *failure) {
    struct greeter *greeter = must_calloc(1, sizeof *greeter);
    *greeter = (struct greeter){.config = *config,
                                .handshaker = {.loop = &greeter->thread.loop,
                                               .keyring = config->like->keyring,
                                               .tls = config->like->tls,
                                               .log = {.seen = on_mismatch, .context = greeter}},
                                .listen.run = change_listener};
    CHECK(sem_init(&greeter->has_listened, 0, 0) == 0);
    if (loop_thread_init(&greeter->thread, failure)) return greeter;
    free(greeter);
    return NULL;
}

void greeter_start(struct greeter *greeter) {
    loop_thread_start(&greeter->thread, "greeter");
}

static void close_handles(struct loop_thread *thread) {
    struct greeter *greeter = CONTAINER_OF(thread, struct greeter, thread);
    if (greeter->listener) listener_close(greeter->listener);
    handshaker_drop_strangers(&greeter->handshaker);
}

void greeter_destroy(struct greeter *greeter) {
    if (!greeter) return;
    loop_thread_stop(&greeter->thread, close_handles);
    sem_destroy(&greeter->has_listened);
    free(greeter);
}
