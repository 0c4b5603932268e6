/* Counts each request as memcached would. */
#include "node/client/connection.h"
#include "node/client/prefixes.h"

static void count_refusal(struct desk *desk, enum status status) {
    if (status == STATUS_TOO_LARGE) desk_count(desk, STAT_STORE_TOO_LARGE);
    if (status == STATUS_NO_MEMORY) desk_count(desk, STAT_STORE_NO_MEMORY);
}

static void count_store(struct desk *desk, const struct request *request, enum status status) {
    desk_count(desk, STAT_CMD_SET);
    if (UNLIKELY(status != STATUS_OK)) count_refusal(desk, status);
    if (request->op != OP_SET || !(request->options & REQUEST_COMPARE)) return;
    if (status == STATUS_OK) desk_count(desk, STAT_CAS_HITS);
    if (status == STATUS_MISS) desk_count(desk, STAT_CAS_MISSES);
    if (status == STATUS_EXISTS) desk_count(desk, STAT_CAS_BADVAL);
}

static void count_arithmetic(struct desk *desk, const struct result *result, enum stat_id hits,
                             enum stat_id misses) {
    if (result->status == STATUS_MISS) desk_count(desk, misses);
    if (result->status == STATUS_OK && !(result->marks & RESULT_CREATED)) desk_count(desk, hits);
}

static void count_change(struct desk *desk, const struct request *request,
                         const struct result *result) {
    if (request->op == OP_DELETE)
        desk_count(desk, result->status == STATUS_OK ? STAT_DELETE_HITS : STAT_DELETE_MISSES);
    else if (request->op == OP_INCR)
        count_arithmetic(desk, result, STAT_INCR_HITS, STAT_INCR_MISSES);
    else if (request->op == OP_DECR)
        count_arithmetic(desk, result, STAT_DECR_HITS, STAT_DECR_MISSES);
    else
        count_store(desk, request, result->status);
}

void count_request(struct desk *desk, const struct form *form, const struct request *request,
                   const struct result *result) {
    bool ok = result->status == STATUS_OK;
    if (LIKELY(request->op == OP_GET)) {
        if (UNLIKELY(request->options & REQUEST_TOUCH))
            desk_count(desk, ok ? STAT_TOUCH_HITS : STAT_TOUCH_MISSES);
        else
            desk_count(desk, ok ? STAT_GET_HITS : STAT_GET_MISSES);
    } else if (request->op > OP_INSPECT && request->op != OP_FLUSH && !form->refusal) {
        count_change(desk, request, result);
    } else {
        count_refusal(desk, form->refusal);
        if (request->op == OP_FLUSH) desk_count(desk, STAT_CMD_FLUSH);
        if (request->op == OP_INSPECT) desk_count(desk, STAT_CMD_META);
        return;
    }
    if (UNLIKELY(atomic_load_explicit(&desk->clients->counts_prefixes, memory_order_relaxed)))
        prefixes_add(desk->clients->prefixes, request, ok);
}

void count_batch(struct desk *desk, bool writes, uint64_t took_ns) {
    enum latency_kind kind = writes ? LATENCY_WRITE : LATENCY_READ;
    uint64_t multiple = took_ns / (latency_bound_us(0) * 1000);
    size_t bucket = multiple ? (size_t)(64 - __builtin_clzll(multiple)) : 0;
    tally_add(&desk->latency_counts[kind][MIN_OF(bucket, LATENCY_BUCKETS - 1)], 1);
    tally_add(&desk->latency_sum_ns[kind], took_ns);
}
