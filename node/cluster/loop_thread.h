/* An event loop with a thread of its own, which other threads reach through its queue. Until the
 * thread starts, the loop belongs to whoever made it. */
#pragma once

#include "node/cluster/control_queue.h"
#include "node/system/failure.h"

struct loop_thread {
    uv_loop_t loop;
    struct control_queue queue;

    /* The rest is private. */
    pthread_t thread;
    bool is_started;
    struct control_task stop;
    void (*close_handles)(struct loop_thread *thread);
};

/* After a failure there is nothing to stop. */
bool loop_thread_init(struct loop_thread *thread, struct failure *failure);
void loop_thread_start(struct loop_thread *thread, const char *name);

/* Closes the queue, has `close_handles` called on the loop's thread, and returns once the loop is
 * closed. If the thread was never started, all that happens on this one. */
void loop_thread_stop(struct loop_thread *thread,
                      void (*close_handles)(struct loop_thread *thread));
