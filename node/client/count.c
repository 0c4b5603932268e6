#include "node/client/count.h"

#include "node/client/prefixes.h"

static void count_refusal(struct worker_stats *stats, enum status status) {
    if (status == STATUS_TOO_LARGE) count_stat(stats, STAT_STORE_TOO_LARGE);
    if (status == STATUS_NO_MEMORY) count_stat(stats, STAT_STORE_NO_MEMORY);
}

static void count_store(struct worker_stats *stats, const struct request *request,
                        enum status status) {
    count_stat(stats, STAT_CMD_SET);
    if (UNLIKELY(status != STATUS_OK)) count_refusal(stats, status);
    if (request->op != OP_SET || !(request->options & REQUEST_COMPARE)) return;
    if (status == STATUS_OK) count_stat(stats, STAT_CAS_HITS);
    if (status == STATUS_MISS) count_stat(stats, STAT_CAS_MISSES);
    if (status == STATUS_EXISTS) count_stat(stats, STAT_CAS_BADVAL);
}

static void count_arithmetic(struct worker_stats *stats, const struct result *result,
                             enum stat_id hits, enum stat_id misses) {
    if (result->status == STATUS_MISS) count_stat(stats, misses);
    if (result->status == STATUS_OK && !(result->marks & RESULT_CREATED)) count_stat(stats, hits);
}

static void count_change(struct worker_stats *stats, const struct request *request,
                         const struct result *result) {
    if (request->op == OP_DELETE)
        count_stat(stats, result->status == STATUS_OK ? STAT_DELETE_HITS : STAT_DELETE_MISSES);
    else if (request->op == OP_INCR)
        count_arithmetic(stats, result, STAT_INCR_HITS, STAT_INCR_MISSES);
    else if (request->op == OP_DECR)
        count_arithmetic(stats, result, STAT_DECR_HITS, STAT_DECR_MISSES);
    else
        count_store(stats, request, result->status);
}

void count_request(struct worker_stats *stats, struct client_context *context,
                   const struct reply_format *format, const struct request *request,
                   const struct result *result) {
    bool ok = result->status == STATUS_OK;
    if (LIKELY(request->op == OP_GET)) {
        if (UNLIKELY(request->options & REQUEST_TOUCH))
            count_stat(stats, ok ? STAT_TOUCH_HITS : STAT_TOUCH_MISSES);
        else
            count_stat(stats, ok ? STAT_GET_HITS : STAT_GET_MISSES);
    } else if (request->op > OP_INSPECT && request->op != OP_FLUSH && !format->refusal) {
        count_change(stats, request, result);
    } else {
        count_refusal(stats, format->refusal);
        if (request->op == OP_FLUSH) count_stat(stats, STAT_CMD_FLUSH);
        if (request->op == OP_INSPECT) count_stat(stats, STAT_CMD_META);
        return;
    }
    if (UNLIKELY(atomic_load_explicit(&context->counts_prefixes, memory_order_relaxed)))
        prefixes_add(context->prefixes, request, ok);
}

void count_batch(struct worker_stats *stats, bool writes, uint64_t took_ns) {
    enum latency_kind kind = writes ? LATENCY_WRITE : LATENCY_READ;
    uint64_t multiple = took_ns / (latency_bound_us(0) * 1000);
    size_t bucket = multiple ? (size_t)(64 - __builtin_clzll(multiple)) : 0;
    tally_add(&stats->latency_counts[kind][MIN_OF(bucket, LATENCY_BUCKETS - 1)], 1);
    tally_add(&stats->latency_sum_ns[kind], took_ns);
}
