/* A lifetime counts from when the client's node took up the request. The store counts it from the
 * write, so whoever decides a write that was held up corrects it. */
#pragma once

#include "store/store.h"

/* The lifetime that a decided write gave its item. 0 if it gave none, or one without an end. */
int32_t lifetime_given_s(const struct request *request, const struct result *result);

/* Locked, straight after store_write, which filled the record. Takes `late_ms` off any lifetime
 * that the write gave, in the store and in the record. */
void lifetime_backdate(struct store *store, const struct request *request,
                       const struct result *result, uint64_t late_ms, uint64_t now_ms,
                       struct record *record);
