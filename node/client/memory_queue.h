/* One worker's connections that wait for their turn at --buffer-memory.
 *
 * Memory is freed by any thread and in many places, so a queue polls for as long as any waits. Only
 * the worker's thread may call. */
#pragma once

#include "base/budget.h"

#include <sys/queue.h>
#include <uv.h>

/* While memory is short, what a connection's buffers may grow to on one turn. */
enum { FRUGAL_BUFFERS_BYTES = 128 << 10 };

/* What a connection needs memory for. Earlier ones are served first, so a client that has finished
 * a request before does not queue behind a flood of new ones. */
enum memory_wait {
    WAIT_NONE,
    WAIT_TO_READ_AGAIN,
    WAIT_RESULT,
    WAIT_TO_READ,
    WAIT_REQUEST,
    WAIT_KINDS
};

struct memory_waiter;

/* Called, with the waiter out of the queue, when its turn comes and now and then before. */
typedef void memory_retry_fn(struct memory_waiter *waiter);

/* Embed a zeroed one. */
struct memory_waiter {
    TAILQ_ENTRY(memory_waiter) links;
    memory_retry_fn *retry;
    uint8_t awaits; /* an enum memory_wait; others may read it */
};

struct memory_queue {
    struct budget_share *share;
    atomic_uint *starved_queues;                     /* of all workers, how many have a waiter */
    TAILQ_HEAD(, memory_waiter) waiting[WAIT_KINDS]; /* oldest first */
    uint32_t waiting_count;
    enum memory_wait turn; /* that of the waiter which is being retried because there is room */
    uv_timer_t poll;
    uint64_t retry_ms;
};

void memory_queue_start(struct memory_queue *queue, uv_loop_t *loop, struct budget_share *share,
                        atomic_uint *starved_queues);
void memory_queue_stop(struct memory_queue *queue);

/* Whether the waiter may take this much memory now. If not, it waits. */
bool memory_queue_ask(struct memory_queue *queue, struct memory_waiter *waiter,
                      enum memory_wait purpose, size_t bytes, memory_retry_fn *retry);

/* It does nothing if the waiter is waiting already. */
void memory_queue_wait(struct memory_queue *queue, struct memory_waiter *waiter,
                       enum memory_wait purpose, memory_retry_fn *retry);
void memory_queue_leave(struct memory_queue *queue, struct memory_waiter *waiter);

/* On any worker. Clients that have stalled must then give up what they hold. */
static inline bool memory_is_short(const struct memory_queue *queue) {
    return budget_is_tight(queue->share->budget) ||
           atomic_load_explicit(queue->starved_queues, memory_order_relaxed);
}
