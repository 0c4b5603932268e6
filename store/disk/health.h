/* Watching a disk tier's files, and telling the operator how they are. */
#pragma once

#include "store/disk/disk.h"

/* Rests the files whose writes hang, ends rests, frees idle buffers and logs. Only thread 0 calls
 * it, with no lock. Returns whether to call again soon: records were appended in the last second,
 * or buffers are still being freed. */
bool disk_watch(struct disk *disk, uint64_t now_ms);

/* Any thread. */
void disk_read_stats(struct disk *disk, struct disk_stats *stats);
