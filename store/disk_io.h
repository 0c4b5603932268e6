/* What a store with a disk tier asks of its host. The store decides what lies where in the files,
 * and the host moves the bytes. */
#pragma once

#include "base/task_queue.h"

#include <stdint.h>

enum {
    DISK_FORMAT_VERSION = 1, /* of the files, and of what a memory file says about them */
    DISK_MAX_FILES = 16,
    DISK_PATIENCE_MS = 500, /* a disk that takes longer over one read counts as hung */

    /* A read of so many bytes may bypass the kernel's cache. Its `bytes` are placed so that the
     * whole blocks around it fit, at an aligned address. */
    DISK_DIRECT_BYTES = 512 << 10,
    DISK_BLOCK_BYTES = 4096, /* the kernel must read a block before it can write a part of it */
};

#define DISK_MAX_FILE_BYTES (UINT64_C(16) << 40)

/* One read or write. It is the host's from `start` until it calls `finish`. */
struct disk_io {
    struct task task; /* for the host's queue */
    char *bytes;
    uint64_t offset;
    uint32_t size;
    uint8_t file;
    uint8_t thread; /* the store's thread that waits for a read */
    bool is_write;

    /* Any thread, once. `error` is 0 if all the bytes were moved, or else an errno. */
    void (*finish)(struct disk_io *io, int error);
};

struct disk_config {
    uint32_t file_count; /* 0: there is no disk tier */
    uint64_t file_bytes[DISK_MAX_FILES];
    const char *file_names[DISK_MAX_FILES]; /* for the log; they must outlive the store */
    uint32_t min_item_bytes; /* an item with a smaller key and value is evicted instead */

    /* It must not wait for the disk. A read may be finished before it returns. A write is started
     * under locks, so it must be finished later; and those of one file, in order. */
    void (*start)(void *context, struct disk_io *io);
    void *context;
};

static inline uint64_t disk_config_count_bytes(const struct disk_config *config) {
    uint64_t total = 0;
    for (uint32_t i = 0; i < config->file_count; i++) total += config->file_bytes[i];
    return total;
}

/* Each file must be at least this large, beside the others. All need 64 KiB together. */
uint64_t disk_config_least_file_bytes(const struct disk_config *config);
