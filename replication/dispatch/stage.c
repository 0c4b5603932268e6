#include "replication/dispatch/stage.h"

enum { LARGE_VALUE_BYTES = 16 << 10 };

NOINLINE static void count_held(struct stage *stage) {
    size_t small_bytes = buffer_size(&stage->small) > STAGE_FREE_BYTES ? stage->small.capacity : 0;
    budget_hold(stage->share, &stage->held_bytes,
                small_bytes + stage->blob_bytes + stage->reserved_bytes);
}

NOINLINE bool stage_has_room(const struct stage *stage, size_t size, bool is_next) {
    const struct budget *budget = stage->share->budget;
    if (size + (is_next ? 0 : stage->bytes + stage->reserved_bytes) <= STAGE_FREE_BYTES)
        return true;
    if (!is_next) return budget_has_room(budget, BUDGET_AHEAD, size);
    if (size < LARGE_VALUE_BYTES) return budget_has_room(budget, BUDGET_ALL, size);
    return !stage->share->has_queue && budget_has_room(budget, BUDGET_RESULT, size);
}

void stage_reserve(struct stage *stage, const struct job *job) {
    stage->reserved_bytes += job->room_bytes;
    count_held(stage);
}

void stage_release(struct stage *stage, const struct job *job) {
    stage->reserved_bytes -= job->room_bytes;
    count_held(stage);
}

/* The buffer grows by doubling and frees nothing until it is empty, which short memory forbids. */
static bool fits_buffer(const struct stage *stage, size_t size) {
    return stage->bytes + size <= STAGE_FREE_BYTES ||
           (size < LARGE_VALUE_BYTES && !budget_is_tight(stage->share->budget));
}

void stage_copy(struct stage *stage, struct job *job, const struct result *result) {
    job->result = *result;
    struct value *value = &job->result.value;
    if (!(result->marks & RESULT_BYTES)) {
        value->blob = NULL;
    } else if (value->blob || !fits_buffer(stage, value->size)) {
        *value = value_keep(*value);
    } else {
        job->client.staged_at = buffer_size(&stage->small);
        buffer_append(&stage->small, value->data, value->size);
    }
}

void stage_add(struct stage *stage, const struct job *job) {
    const struct value *value = &job->result.value;
    stage->count++;
    if (!(job->result.marks & RESULT_BYTES)) return;
    stage->bytes += value->size;
    if (value->blob) stage->blob_bytes += value->size;
    if (UNLIKELY(value->blob || stage->small.capacity > stage->held_bytes + STAGE_FREE_BYTES) &&
        stage->bytes > STAGE_FREE_BYTES)
        count_held(stage);
}

const struct result *stage_read(struct stage *stage, struct job *job) {
    struct value *value = &job->result.value;
    if (value->blob) {
        stage->blob_bytes -= value->size;
        if (stage->held_bytes) count_held(stage);
    } else if (job->result.marks & RESULT_BYTES) {
        value->data = value->size ? buffer_data(&stage->small) + job->client.staged_at : "";
    }
    return &job->result;
}

void stage_remove(struct stage *stage, const struct job *job) {
    blob_drop(job->result.value.blob);
    if (--stage->count) return;
    buffer_clear(&stage->small);
    stage->bytes = 0;
    if (LIKELY(!stage->held_bytes)) return;
    if (budget_is_tight(stage->share->budget)) buffer_free(&stage->small);
    count_held(stage);
}
