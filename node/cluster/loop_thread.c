#include "node/cluster/loop_thread.h"

#include "base/check.h"

bool loop_thread_init(struct loop_thread *thread, struct failure *failure) {
    int error = uv_loop_init(&thread->loop);
    if (error) return failure_set(failure, "cannot make an event loop: %s", uv_strerror(error));
    control_queue_open(&thread->queue, &thread->loop);
    thread->is_started = false;
    return true;
}

static void *run(void *loop) {
    uv_run(loop, UV_RUN_DEFAULT);
    return NULL;
}

void loop_thread_start(struct loop_thread *thread, const char *name) {
    CHECK(pthread_create(&thread->thread, NULL, run, &thread->loop) == 0);
    pthread_setname_np(thread->thread, name);
    thread->is_started = true;
}

static void on_stop(struct control_task *task, bool delivered) {
    CHECK(delivered);
    struct loop_thread *thread = CONTAINER_OF(task, struct loop_thread, stop);
    control_queue_close(&thread->queue);
    thread->close_handles(thread);
}

void loop_thread_stop(struct loop_thread *thread,
                      void (*close_handles)(struct loop_thread *thread)) {
    thread->close_handles = close_handles;
    thread->stop.run = on_stop;
    control_queue_post(&thread->queue, &thread->stop);
    if (thread->is_started)
        pthread_join(thread->thread, NULL);
    else
        run(&thread->loop);
    CHECK(uv_loop_close(&thread->loop) == 0);
}
