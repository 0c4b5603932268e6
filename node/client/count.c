/* Counts each request as memcached would. */
#include "node/client/connection.h"
#include "node/client/prefixes.h"

static void count_refusal(struct client_worker *worker, enum status status) {
    if (status == STATUS_TOO_LARGE) count_stat(worker, STAT_STORE_TOO_LARGE);
    if (status == STATUS_NO_MEMORY) count_stat(worker, STAT_STORE_NO_MEMORY);
}

static void count_store(struct client_worker *worker, const struct request *request,
                        enum status status) {
    count_stat(worker, STAT_CMD_SET);
    if (UNLIKELY(status != STATUS_OK)) count_refusal(worker, status);
    if (request->op != OP_SET || !(request->options & REQUEST_COMPARE)) return;
    if (status == STATUS_OK) count_stat(worker, STAT_CAS_HITS);
    if (status == STATUS_MISS) count_stat(worker, STAT_CAS_MISSES);
    if (status == STATUS_EXISTS) count_stat(worker, STAT_CAS_BADVAL);
}

static void count_arithmetic(struct client_worker *worker, const struct result *result,
                             enum stat_id hits, enum stat_id misses) {
    if (result->status == STATUS_MISS) count_stat(worker, misses);
    if (result->status == STATUS_OK && !(result->marks & RESULT_CREATED)) count_stat(worker, hits);
}

static void count_change(struct client_worker *worker, const struct request *request,
                         const struct result *result) {
    if (request->op == OP_DELETE)
        count_stat(worker, result->status == STATUS_OK ? STAT_DELETE_HITS : STAT_DELETE_MISSES);
    else if (request->op == OP_INCR)
        count_arithmetic(worker, result, STAT_INCR_HITS, STAT_INCR_MISSES);
    else if (request->op == OP_DECR)
        count_arithmetic(worker, result, STAT_DECR_HITS, STAT_DECR_MISSES);
    else
        count_store(worker, request, result->status);
}

void count_request(struct client_worker *worker, const struct reply_format *format,
                   const struct request *request, const struct result *result) {
    bool ok = result->status == STATUS_OK;
    if (LIKELY(request->op == OP_GET)) {
        if (UNLIKELY(request->options & REQUEST_TOUCH))
            count_stat(worker, ok ? STAT_TOUCH_HITS : STAT_TOUCH_MISSES);
        else
            count_stat(worker, ok ? STAT_GET_HITS : STAT_GET_MISSES);
    } else if (request->op > OP_INSPECT && request->op != OP_FLUSH && !format->refusal) {
        count_change(worker, request, result);
    } else {
        count_refusal(worker, format->refusal);
        if (request->op == OP_FLUSH) count_stat(worker, STAT_CMD_FLUSH);
        if (request->op == OP_INSPECT) count_stat(worker, STAT_CMD_META);
        return;
    }
    if (UNLIKELY(atomic_load_explicit(&worker->clients->counts_prefixes, memory_order_relaxed)))
        prefixes_add(worker->clients->prefixes, request, ok);
}

void count_batch(struct client_worker *worker, bool writes, uint64_t took_ns) {
    enum latency_kind kind = writes ? LATENCY_WRITE : LATENCY_READ;
    uint64_t multiple = took_ns / (latency_bound_us(0) * 1000);
    size_t bucket = multiple ? (size_t)(64 - __builtin_clzll(multiple)) : 0;
    tally_add(&worker->latency_counts[kind][MIN_OF(bucket, LATENCY_BUCKETS - 1)], 1);
    tally_add(&worker->latency_sum_ns[kind], took_ns);
}
