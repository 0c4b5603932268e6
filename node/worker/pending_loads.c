#include "node/worker/pending_loads.h"

void pending_loads_add(struct pending_loads *loads, struct load *load, uint64_t now_ms) {
    uint64_t due_ms = now_ms + load_patience_ms(load);
    loads->due_ms = MIN_OF(pending_loads_due_ms(loads), due_ms);
    array_push(&loads->all, (struct pending_load){load, due_ms});
}

void pending_loads_finish(struct pending_loads *loads, struct dataplane_worker *worker,
                          uint64_t now_ms) {
    if (!atomic_exchange(&loads->has_news, false) && now_ms < pending_loads_due_ms(loads)) return;
    size_t count = array_count(&loads->all);
    size_t first_kept = count;
    loads->due_ms = UINT64_MAX;
    for (size_t i = count; i--;) {
        struct pending_load next = *array_at(&loads->all, i);
        if (now_ms >= next.due_ms || load_is_ready(next.load)) {
            dataplane_worker_loaded(worker, next.load);
            continue;
        }
        *array_at(&loads->all, --first_kept) = next;
        loads->due_ms = MIN_OF(loads->due_ms, next.due_ms);
    }
    array_drop_front(&loads->all, first_kept);
}

void pending_loads_free(struct pending_loads *loads) {
    ARRAY_FOR_EACH (next, &loads->all) {
        CHECK(next->load->is_dropped);
        load_finish(next->load);
    }
    array_free(&loads->all);
}
