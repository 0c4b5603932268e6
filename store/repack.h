/* Changing the form in which an item lies, in a locked shard. Clients, other copies and eviction
 * see no change. An item for whose new form there is no memory stays as it is. */
#pragma once

#include "store/compression/pack_batch.h"
#include "store/entry.h"

/* Gives the item the form that pack_batch_run chose for it, unless its value has changed meanwhile.
 */
void repack_from_batch(struct shard *shard, const struct pack_batch *batch,
                       const struct pack_batch_item *planned);

/* For COMPRESSION_FORCED: packs the key's item now, whatever that gains. */
void repack_by_force(struct shard *shard, const struct key *key);
