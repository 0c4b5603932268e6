/* The queue between threads: any thread pushes, and one thread takes everything at once.
 *
 * It is intrusive and lock-free (a Treiber stack, which the consumer reverses). Tasks from one
 * thread come out in the order of pushing, and whatever a thread wrote before a push is visible
 * after the take. A zeroed queue or chain is empty and valid.
 *
 * The queue wakes nobody. A push that returns true found it empty, and the caller must then wake
 * the consumer; after any other push, a wake-up is already on its way. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Embed one in your own object. It is the queue's from the push until the take. */
struct task {
    struct task *next;
};

struct task_queue {
    _Atomic(struct task *) newest;
};

/* Tasks that one thread collects, without atomic operations, to push or take them together. */
struct task_chain {
    struct task *newest, *oldest;
};

static inline bool task_chain_is_empty(const struct task_chain *chain) {
    return !chain->newest;
}

static inline void task_chain_add(struct task_chain *chain, struct task *task) {
    task->next = chain->newest;
    if (!chain->newest) chain->oldest = task;
    chain->newest = task;
}

/* Empties the chain. Returns its oldest task, or NULL; `next` leads to the newer ones. */
static inline struct task *task_chain_take_all(struct task_chain *chain) {
    struct task *oldest = NULL;
    for (struct task *task = chain->newest, *older = NULL; task; task = older) {
        older = task->next;
        task->next = oldest;
        oldest = task;
    }
    chain->newest = NULL;
    return oldest;
}

/* Moves the whole chain, which may be empty, in one step. Returns whether to wake the consumer. */
static inline bool task_queue_push_chain(struct task_queue *queue, struct task_chain *chain) {
    struct task *newest = chain->newest;
    if (!newest) return false;
    struct task *oldest = chain->oldest;
    chain->newest = NULL;
    struct task *before = atomic_load_explicit(&queue->newest, memory_order_relaxed);
    do oldest->next = before;
    while (!atomic_compare_exchange_weak(&queue->newest, &before, newest));
    return !before;
}

/* Returns whether to wake the consumer. */
static inline bool task_queue_push(struct task_queue *queue, struct task *task) {
    return task_queue_push_chain(queue, &(struct task_chain){task, task});
}

/* One load, for a consumer that polls. */
static inline bool task_queue_is_empty(const struct task_queue *queue) {
    return !atomic_load(&queue->newest);
}

/* The consumer's thread. As task_chain_take_all. Read a task's `next` before handling it, if that
 * may free it or push it again. */
static inline struct task *task_queue_take_all(struct task_queue *queue) {
    return task_chain_take_all(&(struct task_chain){atomic_exchange(&queue->newest, NULL), NULL});
}
