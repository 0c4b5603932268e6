#include "node/cluster/control_queue.h"

#include "base/check.h"

static void run_tasks(struct control_queue *queue, bool delivered) {
    for (struct task *link = task_queue_take_all(&queue->tasks), *next = NULL; link; link = next) {
        next = link->next;
        struct control_task *task = CONTAINER_OF(link, struct control_task, link);
        task->run(task, delivered);
    }
}

static void on_wakeup(uv_async_t *wakeup) {
    run_tasks(CONTAINER_OF(wakeup, struct control_queue, wakeup), true);
}

void control_queue_open(struct control_queue *queue, uv_loop_t *loop) {
    *queue = (struct control_queue){.lock = PTHREAD_MUTEX_INITIALIZER};
    CHECK(uv_async_init(loop, &queue->wakeup, on_wakeup) == 0);
}

void control_queue_close(struct control_queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    pthread_mutex_unlock(&queue->lock);
    run_tasks(queue, false);
    uv_close((uv_handle_t *)&queue->wakeup, NULL);
}

void control_queue_post(struct control_queue *queue, struct control_task *task) {
    pthread_mutex_lock(&queue->lock);
    bool closed = queue->closed;
    if (!closed && (!task || task_queue_push(&queue->tasks, &task->link)))
        uv_async_send(&queue->wakeup);
    pthread_mutex_unlock(&queue->lock);
    if (closed && task) task->run(task, false);
}
