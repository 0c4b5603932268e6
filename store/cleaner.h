/* The disk tier's background work: emptying the segments that disk/reuse.h has doomed.
 *
 * It walks the index for their stubs, so it reads from the disk only the records that are to be
 * kept. Those are appended again, and the rest are evicted. Only thread 0 calls these functions,
 * with no lock. */
#pragma once

#include "store/shard.h"

struct cleaner *cleaner_create(struct store *store);
void cleaner_destroy(struct cleaner *cleaner); /* NULL is allowed */

/* Does some tens of microseconds of it. Returns the milliseconds until it should be called again.
 */
uint64_t cleaner_step(struct cleaner *cleaner, uint64_t now_ms);
