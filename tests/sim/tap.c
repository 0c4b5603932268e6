#include "tests/sim/tap.h"

#include "tests/sim/history.h"
#include "tests/sim/tier.h"

/* The store's interface has no room for a context. */
static struct world *tapped;

void tap_attach(struct world *world) {
    CHECK(!world || !tapped);
    tapped = world;
}

/* A store may park any request but one that needs no bytes, and park it again. */
static bool parks(const struct request *request, struct result *result) {
    if (!tapped->config.parks || request->op == OP_INSPECT || !world_chance(tapped, 15))
        return false;
    *result = (struct result){.status = STATUS_PARKED, .load = load_create_empty()};
    return true;
}

void tap_read(struct store *store, const struct request *request, uint64_t now_ms,
              struct result *result) {
    if (parks(request, result)) return;
    store_read(store, request, now_ms, result);
    if (result->status == STATUS_MISS)
        history_judge_miss(tapped->history, history_key_number(&request->key));
    if (result->status == STATUS_UNREADABLE)
        history_note_unreadable(tapped->history, history_key_number(&request->key));
}

/* The item that a record describes, when `base` is the one that it may build on. Asking the store
 * instead would end the life of the result and the record. */
static struct item_state state_after(const struct record *record, const struct record *base) {
    if (record->kind == RECORD_DROP || record->kind == RECORD_PUT) return item_state_of(record);
    struct value first = record->kind == RECORD_PREPEND ? record->value : base->value;
    struct value second = record->kind == RECORD_PREPEND ? base->value : record->value;
    char *bytes = must_realloc(NULL, first.size + second.size, 1);
    value_copy(second, value_copy(first, bytes));
    struct record whole = *record;
    whole.kind = RECORD_PUT;
    whole.flags = base->flags;
    whole.value = (struct value){.data = bytes, .size = first.size + second.size};
    struct item_state state = item_state_of(&whole);
    free(bytes);
    return state;
}

static uint64_t count_failed_reads(const struct store *store, uint64_t now_ms) {
    if (!tapped->running->process->node->tier) return 0;
    struct store_stats stats;
    store_read_stats(store, now_ms, &stats);
    return stats.disk.counters[DISK_BAD_RECORDS] + stats.disk.counters[DISK_UNREADABLE];
}

/* A write that cannot read its item's record evicts the item first. */
void tap_write(struct store *store, const struct request *request, uint64_t now_ms,
               struct result *result, struct record *record) {
    if (parks(request, result)) return;
    CHECK(store == tapped->running->process->store);
    struct record base;
    tier_export(tapped->running->process, &request->key, now_ms, &base);
    /* A copy, because holding the item's blob would change what the store does with it. */
    char *bytes = must_realloc(NULL, base.value.size, 1);
    value_copy(base.value, bytes);
    base.value = (struct value){.data = bytes, .size = base.value.size};
    struct record own;
    if (!record) record = &own;
    uint64_t failed_reads = count_failed_reads(store, now_ms);
    store_write(store, request, now_ms, result, record);
    if (result->status != STATUS_PARKED) {
        if (count_failed_reads(store, now_ms) != failed_reads) base.kind = RECORD_DROP;
        struct item_state before = item_state_of(&base);
        struct item_state after = state_after(record, &base);
        history_judge_decision(tapped->history, request, &before, &after, result);
    }
    free(bytes);
}
