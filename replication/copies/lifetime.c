#include "replication/copies/lifetime.h"

#include "base/check.h"

static bool takes_ttl(const struct request *request, const struct result *result) {
    if (request->options & REQUEST_TOMBSTONE) return result->status != STATUS_EXISTS;
    if (result->status != STATUS_OK) return false;
    if (request->op == OP_DELETE) return request->options & (REQUEST_EMPTY | REQUEST_TOUCH);
    return request->op == OP_SET || request->op == OP_ADD || request->op == OP_REPLACE ||
           (request->options & REQUEST_TOUCH);
}

int32_t lifetime_given_s(const struct request *request, const struct result *result) {
    if (result->marks & RESULT_CREATED) return MAX_OF(request->vivify_ttl_s, 0);
    return takes_ttl(request, result) ? MAX_OF(request->ttl_s, 0) : 0;
}

/* A store with an outdated token and REQUEST_INVALIDATE keeps the old item's lifetime. */
static bool kept_lifetime(const struct request *request, const struct result *result) {
    unsigned both = REQUEST_COMPARE | REQUEST_INVALIDATE;
    return request->op != OP_DELETE && (request->options & both) == both &&
           result->ttl_s == result->prior_ttl_s && result->ttl_s != request->ttl_s;
}

COLD void lifetime_backdate(struct store *store, const struct request *request,
                            const struct result *result, uint64_t late_ms, uint64_t now_ms,
                            struct record *record) {
    if (record->kind == RECORD_DROP || record->ttl_ms == TTL_FOREVER ||
        !lifetime_given_s(request, result) || kept_lifetime(request, result))
        return;
    struct record amendment = {.key = request->key,
                               .token = record->token,
                               .base_token = record->token,
                               .ttl_ms = record->ttl_ms - (int64_t)late_ms,
                               .flags = record->flags,
                               .traits = record->traits,
                               .kind = RECORD_AMEND};
    if (amendment.ttl_ms <= 0) amendment.kind = RECORD_DROP;
    store_apply(store, &amendment, now_ms);

    /* The record of an item on disk, or of a change to a large one, has no pointer into the store.
     */
    if (amendment.kind == RECORD_DROP ||
        (record->kind == RECORD_PUT && !store_is_on_disk(store, &request->key, now_ms)))
        store_export(store, &request->key, now_ms, record);
    else
        record->ttl_ms = amendment.ttl_ms;
}
