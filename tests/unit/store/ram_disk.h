/* The files of a disk tier, in memory. They may be far larger than it, and outlast a store.
 *
 * A read is finished at once, and a write by ram_disk_run. Any thread may call that. */
#pragma once

#include "store/disk_io.h"

#include <pthread.h>

struct ram_disk {
    int fds[DISK_MAX_FILES];
    uint32_t file_count;
    uint32_t failing_reads, failing_writes, hanging; /* a bit for each file */
    bool defers_reads;                               /* to ram_disk_run */
    uint64_t reads, read_bytes, written_bytes;

    pthread_mutex_t mutex; /* for the queue and the counts */
    struct task *first, **end;
};

/* Sets the config's `start`, `context` and names. */
struct ram_disk *ram_disk_create(struct disk_config *config);
void ram_disk_destroy(struct ram_disk *disk); /* NULL is allowed */

/* Finishes all that waits, but for files that hang. NULL is allowed. */
void ram_disk_run(struct ram_disk *disk);
