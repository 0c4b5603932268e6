/* Packing items in the background while memory is short, so that fewer are evicted.
 *
 * Thread 0 drives it, a step at each store_maintain. It copies items into a batch, has the batch
 * compressed on another thread as a "job", and puts the results in the items' places. Training a
 * dictionary is a job too. One job runs at a time, so packing takes at most one core. If writes
 * outrun it, items are evicted as they would be without it.
 *
 * Its heap memory is paid for with pages that it withholds from the arena. */
#pragma once

#include "store/shard.h"

/* NULL if the store is not to pack in the background. */
struct packer *packer_create(struct store *store);
void packer_destroy(struct packer *packer); /* NULL is allowed */

/* Whether a refill has got so far ahead that items would be evicted before they are packed. */
bool packer_is_behind(const struct packer *packer);

/* Returns how many milliseconds may pass until the next step. */
uint64_t packer_step(struct packer *packer, uint64_t now_ms);
