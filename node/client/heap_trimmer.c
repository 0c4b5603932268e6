#include "node/client/heap_trimmer.h"

#include "node/client/timers.h"
#include "node/system/heap.h"

enum { WORTH_TRIMMING_BYTES = 128 << 10 };

static void free_spares(struct heap_trimmer *trimmer) {
    buffer_pool_free_spares(trimmer->pool);
    dataplane_worker_free_spares(trimmer->data_worker);
}

/* Trimming covers the heaps of all threads, so the workers take turns. */
void heap_trimmer_hurry(struct heap_trimmer *trimmer, uint64_t now_ms) {
    free_spares(trimmer);
    uint64_t last_ms = atomic_load_explicit(trimmer->trimmed_ms, memory_order_relaxed);
    if (now_ms >= last_ms + SHORT_TRIM_MS &&
        atomic_compare_exchange_strong(trimmer->trimmed_ms, &last_ms, now_ms))
        heap_trim();
}

/* Trims once a whole period has needed much less than an earlier one. */
static void on_timer(uv_timer_t *timer) {
    struct heap_trimmer *trimmer = CONTAINER_OF(timer, struct heap_trimmer, timer);
    struct budget_share *share = trimmer->pool->share;
    size_t peak_bytes = share->peak_bytes;
    share->peak_bytes = share->used_bytes;
    trimmer->high_bytes = MAX_OF(trimmer->high_bytes, peak_bytes);
    if (trimmer->high_bytes < WORTH_TRIMMING_BYTES + 2 * peak_bytes) return;
    trimmer->high_bytes = peak_bytes;
    free_spares(trimmer);
    heap_trim();
}

void heap_trimmer_start(struct heap_trimmer *trimmer, struct worker *thread,
                        struct buffer_pool *pool, _Atomic uint64_t *trimmed_ms) {
    *trimmer = (struct heap_trimmer){
        .pool = pool, .data_worker = thread->data_worker, .trimmed_ms = trimmed_ms};
    uv_timer_init(&thread->loop, &trimmer->timer);
    uv_timer_start(&trimmer->timer, on_timer, TRIM_MS, TRIM_MS);
}

void heap_trimmer_stop(struct heap_trimmer *trimmer) {
    uv_close((uv_handle_t *)&trimmer->timer, NULL);
}
