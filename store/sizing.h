/* Tells a locked shard's miniatures what becomes of the keys that they sample. */
#pragma once

#include "store/shard.h"

static inline bool sizing_wants(const struct shard *shard, const struct key *key) {
    return UNLIKELY(miniatures_want(&shard->miniatures, key->hash));
}

/* These are only for such keys. `item` is what clients now see under the key, or NULL. */

/* `is_get` is false for a use that another copy served. */
void sizing_note_use(struct shard *shard, const struct key *key, const struct item *item,
                     bool is_get);

/* Without an item, the miniatures lose theirs only if the write `deletes`. */
void sizing_note_write(struct shard *shard, const struct key *key, const struct item *item,
                       bool deletes);
