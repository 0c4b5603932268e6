/* The files of a disk tier, and the threads that read and write them for the store.
 *
 * They go through the kernel's page cache. A read that it can serve is done at once, and any other
 * is left to the file's reader threads. Each file also has one writer, so no caller ever waits for
 * a disk, and one that hangs holds up no other.
 *
 * A file begins with a label: signature (8) | version (4) | its number (4) | the store's label (8),
 * little-endian. A file that has another store's label is emptied before the first write. */
#pragma once

#include "node/system/failure.h"
#include "store/disk_io.h"

struct tier_files;

struct tier_files_host {
    /* From any thread. Some reads of that thread of the store have finished. */
    void (*wake)(void *context, uint32_t thread);

    /* From a writer's thread, once there is something to write. */
    uint64_t (*store_label)(void *context);
    void *context;
};

/* Creates the files that `config` names if need be, locks them, and makes them their owner's alone.
 * It sets the config's `start` and `context`. NULL is a failure. */
struct tier_files *tier_files_open(struct disk_config *config, uint32_t reader_count,
                                   struct tier_files_host host, struct failure *failure);

/* The label that all the files had when they were opened, or 0. */
uint64_t tier_files_found_label(const struct tier_files *files);

/* Fails what has not begun, ends the threads and frees it; NULL is allowed. False if a thread hangs
 * on its disk. That thread may still use the store, so the process must exit without freeing it. */
bool tier_files_close(struct tier_files *files);
