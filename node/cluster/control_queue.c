#include "node/cluster/control_queue.h"

#include "base/check.h"

static void run_tasks(struct control_queue *queue, bool closing) {
    pthread_mutex_lock(&queue->lock);
    struct control_task *task = queue->first;
    queue->first = NULL;
    queue->end = &queue->first;
    queue->closed = closing;
    pthread_mutex_unlock(&queue->lock);
    for (struct control_task *next = NULL; task; task = next) {
        next = task->next;
        task->run(task, !closing);
    }
}

static void on_wakeup(uv_async_t *wakeup) {
    run_tasks(CONTAINER_OF(wakeup, struct control_queue, wakeup), false);
}

void control_queue_open(struct control_queue *queue, uv_loop_t *loop) {
    *queue = (struct control_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .end = &queue->first};
    CHECK(uv_async_init(loop, &queue->wakeup, on_wakeup) == 0);
}

void control_queue_close(struct control_queue *queue) {
    run_tasks(queue, true);
    uv_close((uv_handle_t *)&queue->wakeup, NULL);
}

void control_queue_post(struct control_queue *queue, struct control_task *task) {
    pthread_mutex_lock(&queue->lock);
    bool closed = queue->closed;
    if (!closed && task) {
        task->next = NULL;
        *queue->end = task;
        queue->end = &task->next;
    }
    if (!closed) uv_async_send(&queue->wakeup);
    pthread_mutex_unlock(&queue->lock);
    if (closed && task) task->run(task, false);
}
