/* Tasks that other threads leave for the control thread. */
#pragma once

#include "base/task_queue.h"

#include <pthread.h>
#include <stdbool.h>
#include <uv.h>

/* Embed one in your own object. `run` is called once: on the control thread, or with `delivered`
 * false on whichever thread finds the queue closed. */
struct control_task {
    void (*run)(struct control_task *task, bool delivered);
    struct task link;
};

struct control_queue {
    uv_async_t wakeup;
    struct task_queue tasks;
    pthread_mutex_t lock; /* so that nobody pushes or wakes while it is being closed */
    bool closed;
};

void control_queue_open(struct control_queue *queue, uv_loop_t *loop);

/* The loop's thread. The struct stays usable for as long as its memory lasts. */
void control_queue_close(struct control_queue *queue);

/* Any thread. Makes the loop turn, and run `task` unless it is NULL. */
void control_queue_post(struct control_queue *queue, struct control_task *task);
