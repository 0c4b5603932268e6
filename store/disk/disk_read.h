/* Reading one record of a disk tier. A read is also the blob of the record's value, so any thread
 * may hold it, and it outlasts a waiter that has given up.
 *
 *     NEW -> STARTED -> GOOD, BAD or FAILED
 *               +-> OVERDUE -^                                                                   */
#pragma once

#include "store/disk/disk.h"

enum read_state { READ_NEW, READ_STARTED, READ_OVERDUE, READ_GOOD, READ_BAD, READ_FAILED };

struct disk_read {
    struct blob blob;
    struct iovec piece;
    struct disk_io io;
    struct disk *disk;
    uint64_t address, seed;
    atomic_uint state;
    bool has_value;            /* otherwise it ends after the key */
    struct disk_record record; /* once it is good */
    char bytes[];
};

/* For a live record, under its shard's lock. One in a write buffer is good at once. */
struct disk_read *disk_read_create(struct disk *disk, uint64_t address, uint32_t size_code,
                                   bool has_value);

static inline void disk_read_drop(struct disk_read *read) {
    blob_drop(&read->blob);
}

/* With no lock. It does nothing unless the read is new. */
void disk_read_start(struct disk_read *read, uint32_t thread);

static inline bool disk_read_has_ended(const struct disk_read *read) {
    return read->state >= READ_GOOD;
}

/* If it has not ended, its file counts as hung until it does. */
void disk_read_give_up(struct disk_read *read);

/* Whether it was made for the live record that is now at this address. */
static inline bool disk_read_is_of(const struct disk_read *read, uint64_t address) {
    return read->address == address && read->seed == disk_record_seed(read->disk, address);
}

/* Whether a read of a live record would have to wait for a file that hangs. */
static inline bool disk_hangs_at(const struct disk *disk, uint64_t address) {
    return disk->files[disk_segment_at(disk, address)->file].overdue_reads &&
           disk_is_written(disk, address);
}

/* Whether its file has hung for so long. */
bool disk_has_hung_at(const struct disk *disk, uint64_t address, uint32_t for_ms, uint64_t now_ms);

/* Seconds since the item of a good read of a live record was last used in memory. */
uint32_t disk_read_idle_s(const struct disk_read *read, uint64_t now_ms);
