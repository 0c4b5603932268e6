#include "base/budget.h"

void budget_set_limit(struct budget *budget, size_t limit_bytes, size_t largest_bytes) {
    budget->limit_bytes = MAX_OF(limit_bytes, 4 * largest_bytes);
    budget->tight_bytes = budget->limit_bytes / 2;
    budget->largest_bytes = largest_bytes;
}

bool budget_has_room(const struct budget *budget, enum budget_level level, size_t bytes) {
    if (level == BUDGET_REQUEST || level == BUDGET_RESULT)
        bytes = MAX_OF(bytes, budget->largest_bytes);
    return budget_used(budget) + bytes <= budget->limit_bytes / 16 * level;
}

static size_t in_grains(size_t bytes) {
    return bytes - bytes % BUDGET_GRAIN_BYTES;
}

NOINLINE void budget_publish(struct budget_share *share, size_t before_bytes) {
    atomic_fetch_add_explicit(&share->budget->used_bytes,
                              in_grains(share->used_bytes) - in_grains(before_bytes),
                              memory_order_relaxed);
    share->peak_bytes = MAX_OF(share->peak_bytes, share->used_bytes);
}
