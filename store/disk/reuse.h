/* Which segments of a disk tier to empty, so that some are always free.
 *
 * A segment that is mostly dead is compacted: all its live records are written again. Otherwise the
 * oldest segment of the pool that is over its share is evicted, and keeps only records that have
 * been read. Either way less than half of it is written again, so the disk takes under two bytes
 * for each that is stored. A fuller one is compacted only if that pool has no segment. Only thread
 * 0 calls these functions. */
#pragma once

#include "store/disk/disk.h"

enum segment_fate { FATE_STAYS, FATE_COMPACTED, FATE_EVICTED };

struct reuse_plan {
    uint8_t *fates;      /* by segment; the caller makes it */
    uint64_t kept_bytes; /* that the evicted segments may still keep, in all */
};

/* Frees the segments that have no live record. Then, if free ones or the memory for more records
 * are running short, dooms a few and returns true. */
bool reuse_plan(struct disk *disk, uint32_t persistent_share, struct reuse_plan *plan);

/* The plan's records have all been moved or dropped. */
void reuse_end(struct disk *disk);

/* Whether a plan will soon be needed, if writes come. */
bool reuse_is_near(struct disk *disk);
