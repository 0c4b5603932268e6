/* Getting the records of stubs from the disk tier, in a locked shard. Whoever needs one is parked
 * with a load (load.h), and looks again when that is ready. */
#pragma once

#include "store/disk/disk_read.h"
#include "store/shard.h"

struct fetch_terms {
    bool needs_values;    /* and not only keys, flags and sizes */
    uint32_t patience_ms; /* it waits for a file that hangs, until that has lasted so long */
};

/* A new load, if the records of some of these stubs must be read first; otherwise NULL. `ready` is
 * the last load, or NULL. */
struct load *fetch_park(struct shard *shard, const struct item *const *stubs, uint32_t count,
                        const struct load *ready, struct fetch_terms terms);

enum fetch_outcome {
    FETCH_GOOD,
    FETCH_BAD,        /* the record is corrupt */
    FETCH_UNREADABLE, /* its disk has failed or hangs, perhaps not for long */
};

/* After fetch_park gave NULL. Counts an outcome that is not good. A good read lasts as long as the
 * load. */
enum fetch_outcome fetch_find(struct shard *shard, const struct item *stub,
                              const struct load *ready, const struct disk_read **read);
