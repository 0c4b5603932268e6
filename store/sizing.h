/* Tells a locked shard's miniatures what becomes of the keys that they sample. */
#pragma once

#include "store/entry.h"

static inline bool sizing_wants(const struct shard *shard, const struct key *key) {
    return UNLIKELY(miniatures_want(&shard->miniatures, key->hash));
}

/* These are only for such keys, and take the entry as the request has left it. */

/* `is_get` is false for a use that another copy served. */
void sizing_note_use(const struct store_entry *entry, bool is_get);

/* Without an item, the miniatures lose theirs only if the write `deletes`. */
void sizing_note_write(const struct store_entry *entry, bool deletes);
