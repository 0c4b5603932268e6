/* What a later process needs in order to go on with a disk tier's files: a MessagePack map of the
 * seed, the files' sizes and the segments in use. No other thread may be using the disk. */
#pragma once

#include "base/buffer.h"
#include "store/disk/disk.h"

void saved_disk_put(const struct disk *disk, uint64_t now_ms, struct buffer *out);

/* For a disk that has had no record. The bytes may hold anything. Returns NULL, or why they are
 * refused. On success the disk has the saved seed, and is resuming. */
const char *saved_disk_read(struct disk *disk, const char *bytes, size_t size,
                            uint64_t wanted_label, uint64_t elapsed_ms);

/* Tells apart the runs that have used the files, without giving their seeds away. */
uint64_t saved_disk_label(uint64_t seed);

/* Whether a saved record may lie there. */
bool saved_disk_has_place(const struct disk *disk, uint64_t address, uint32_t size_code);
