#include "node/client/memory_queue.h"

#include "node/client/timers.h"
#include "node/system/clock.h"

static bool has_room(const struct memory_queue *queue, enum memory_wait purpose, size_t bytes) {
    static const enum budget_level levels[WAIT_KINDS] = {[WAIT_TO_READ_AGAIN] = BUDGET_ALL,
                                                         [WAIT_RESULT] = BUDGET_RESULT,
                                                         [WAIT_TO_READ] = BUDGET_SMALL,
                                                         [WAIT_REQUEST] = BUDGET_REQUEST};
    /* A flood of new clients must not keep memory above what those already admitted wait for. */
    if (purpose == WAIT_TO_READ && !TAILQ_EMPTY(&queue->waiting[WAIT_RESULT]))
        purpose = WAIT_RESULT;
    return budget_has_room(queue->share->budget, levels[purpose], bytes);
}

static void tell_share(struct memory_queue *queue) {
    queue->share->has_queue =
        queue->turn != WAIT_RESULT && !TAILQ_EMPTY(&queue->waiting[WAIT_RESULT]);
}

void memory_queue_leave(struct memory_queue *queue, struct memory_waiter *waiter) {
    if (LIKELY(!waiter->awaits)) return;
    TAILQ_REMOVE(&queue->waiting[waiter->awaits], waiter, links);
    waiter->awaits = WAIT_NONE;
    tell_share(queue);
    if (--queue->waiting_count) return;
    uv_timer_stop(&queue->poll);
    atomic_fetch_sub_explicit(queue->starved_queues, 1, memory_order_relaxed);
}

/* Each waiter that is tried and must wait again goes to the back, so trying all keeps their order.
 */
static void retry_waiters(struct memory_queue *queue, enum memory_wait purpose, bool tries_all) {
    uint32_t count = 0;
    struct memory_waiter *waiter;
    TAILQ_FOREACH(waiter, &queue->waiting[purpose], links) count++;
    while (count-- && (waiter = TAILQ_FIRST(&queue->waiting[purpose]))) {
        bool fits = has_room(queue, purpose, FRUGAL_BUFFERS_BYTES);
        if (!fits && !tries_all) break;
        queue->turn = fits ? purpose : WAIT_NONE;
        memory_queue_leave(queue, waiter);
        waiter->retry(waiter);
    }
    queue->turn = WAIT_NONE;
    tell_share(queue);
}

static void on_poll(uv_timer_t *timer) {
    struct memory_queue *queue = CONTAINER_OF(timer, struct memory_queue, poll);
    uint64_t now_ms = clock_now_ms();
    bool tries_all = now_ms >= queue->retry_ms;
    if (tries_all) queue->retry_ms = now_ms + MEMORY_RETRY_MS;
    for (enum memory_wait purpose = WAIT_NONE + 1; purpose < WAIT_KINDS; purpose++)
        retry_waiters(queue, purpose, tries_all);
}

COLD void memory_queue_wait(struct memory_queue *queue, struct memory_waiter *waiter,
                            enum memory_wait purpose, memory_retry_fn *retry) {
    if (waiter->awaits) return;
    waiter->awaits = (uint8_t)purpose;
    waiter->retry = retry;
    TAILQ_INSERT_TAIL(&queue->waiting[purpose], waiter, links);
    tell_share(queue);
    if (queue->waiting_count++) return;
    uv_timer_start(&queue->poll, on_poll, MEMORY_POLL_MS, MEMORY_POLL_MS);
    atomic_fetch_add_explicit(queue->starved_queues, 1, memory_order_relaxed);
}

NOINLINE bool memory_queue_ask(struct memory_queue *queue, struct memory_waiter *waiter,
                               enum memory_wait purpose, size_t bytes, memory_retry_fn *retry) {
    bool is_first = queue->turn == purpose || TAILQ_EMPTY(&queue->waiting[purpose]);
    if (is_first && has_room(queue, purpose, bytes)) return true;
    memory_queue_wait(queue, waiter, purpose, retry);
    return false;
}

void memory_queue_start(struct memory_queue *queue, uv_loop_t *loop, struct budget_share *share,
                        atomic_uint *starved_queues) {
    *queue = (struct memory_queue){.share = share, .starved_queues = starved_queues};
    for (size_t i = 0; i < WAIT_KINDS; i++) TAILQ_INIT(&queue->waiting[i]);
    uv_timer_init(loop, &queue->poll);
}

void memory_queue_stop(struct memory_queue *queue) {
    uv_close((uv_handle_t *)&queue->poll, NULL);
}
