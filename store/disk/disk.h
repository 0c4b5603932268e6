/* The space in a disk tier's files: a log of records, in a hundred or more equal segments.
 *
 * Each pool appends to its own open segment, through write buffers in memory. A segment is used
 * again once none of its records is live; reuse.h chooses which to empty. An address counts bytes
 * across the segments of all files.
 *
 * Any thread may call these functions, with or without a shard's lock. Times are the store's. */
#pragma once

#include "base/check.h"
#include "base/log.h"
#include "store/disk/disk_record.h"
#include "store/disk_io.h"
#include "store/disk_stats.h"
#include "store/pool.h"

#include <pthread.h>
#include <sys/queue.h>

enum {
    DISK_PLACE_BITS = 36, /* an address, in the disk's units, fits these */

    DISK_LAG_MS = 250,         /* writers wait for a disk that is less far behind than this */
    DISK_WRITE_HUNG_MS = 2000, /* the kernel holds a fast writer back for some hundreds */
    DISK_REST_MS = 5000,       /* after a failed write, a file gets none for this long */
    DISK_STALL_MS = 1000,    /* a write waits for a file that hangs for this long, beyond a read */
    DISK_GIVE_UP_MS = 10000, /* from here on, scans no longer wait for a file that hangs */
};

/*  FREE -> OPEN -> SEALED -> DOOMED -> FREE;  SEALED -> FREE once it has no live record */
enum segment_state { SEGMENT_FREE, SEGMENT_OPEN, SEGMENT_SEALED, SEGMENT_DOOMED };

struct segment {
    _Atomic uint64_t live_bytes;    /* as disk_size_code rounds them */
    _Atomic uint64_t written_bytes; /* from its start, all of them without an error */

    /* These do not change while it has a live record. */
    uint64_t serial; /* grows with each opening of any segment */
    uint32_t opened_s;
    uint8_t file;

    uint64_t full_bytes; /* unless 0, it took all the records that one may, and they came to this */
    uint8_t pool, state;
    bool has_gap; /* a write has failed, so nothing after it can be read */
    uint32_t buffer_count;
};

struct write_buffer {
    struct disk_io io;
    struct disk *disk;
    uint64_t address, queued_ms;
    uint32_t used, capacity;
    TAILQ_ENTRY(write_buffer) entry;
    char bytes[];
};

TAILQ_HEAD(write_buffers, write_buffer);

struct disk_file {
    uint32_t first_segment, segment_count, free_count;
    struct write_buffers queued; /* oldest first */
    uint64_t queued_bytes;
    uint64_t rests_until_ms; /* it gets no writes while this is set */

    atomic_int last_error;          /* an errno, until it has been logged */
    atomic_uint overdue_reads;      /* it hangs while there are any */
    _Atomic uint64_t hung_since_ms; /* or 0 */
    uint64_t troubled_until_ms, next_log_ms;
};

/* Where a pool appends. */
struct log_head {
    struct segment *segment;     /* or NULL */
    struct write_buffer *buffer; /* or NULL */
    uint64_t address;            /* of the next record */
    uint64_t records;            /* in the segment */
};

struct disk {
    /* These never change while other threads run. */
    struct disk_config config;
    struct logger logger;
    uint64_t seed;
    struct segment *segments;
    uint32_t segment_count, segment_shift, unit_shift;
    uint32_t block_bytes; /* writes start and end at a multiple of this */
    uint32_t buffer_bytes;
    uint64_t max_queued_bytes; /* for each file */
    uint64_t max_records;      /* for whose stubs there is memory */

    _Alignas(CACHE_LINE_BYTES) _Atomic uint64_t records; /* that are live */
    _Atomic uint64_t counters[DISK_COUNTERS];

    _Alignas(CACHE_LINE_BYTES) pthread_mutex_t mutex; /* for the rest, and segments' other fields */
    struct disk_file files[DISK_MAX_FILES];
    struct log_head heads[POOL_COUNT];
    struct write_buffers spare_buffers;
    uint64_t last_serial, now_ms, appended_ms;
    uint64_t short_since_ms; /* when the free segments ran out during a plan; or 0 */
    bool is_reusing;         /* a plan is under way */
    uint32_t next_file;
    uint32_t reserved_segments; /* free ones that only moved records may use */
    bool is_resuming;           /* segments' live records have yet to be counted */
    atomic_bool is_refusing;    /* a hint: the last new record found no room */
    atomic_bool is_behind;      /* a hint: the write buffers are half full */
    atomic_bool is_congested;   /* a hint: room is running out, and there will soon be more */
};

struct disk *disk_create(const struct disk_config *config, uint64_t max_records, uint64_t seed,
                         struct logger logger);

/* The host must have finished every write. */
void disk_destroy(struct disk *disk);

static inline uint64_t disk_segment_bytes(const struct disk *disk) {
    return UINT64_C(1) << disk->segment_shift;
}

static inline struct segment *disk_segment_at(const struct disk *disk, uint64_t address) {
    return &disk->segments[address >> disk->segment_shift];
}

static inline uint64_t disk_offset_in_segment(const struct disk *disk, uint64_t address) {
    return address & (disk_segment_bytes(disk) - 1);
}

/* Whether a record of this size can ever be appended. */
static inline bool disk_fits(const struct disk *disk, uint32_t record_bytes) {
    return record_bytes <= disk_segment_bytes(disk) - disk->block_bytes;
}

static inline void disk_count(struct disk *disk, enum disk_counter counter, uint64_t amount) {
    atomic_fetch_add_explicit(&disk->counters[counter], amount, memory_order_relaxed);
}

/* Of the checksum of a live record. */
uint64_t disk_record_seed(const struct disk *disk, uint64_t address);

/* Sets the file and offset of `io`. */
void disk_aim(const struct disk *disk, uint64_t address, struct disk_io *io);

enum append_result { APPEND_DONE, APPEND_BUSY /* until a write finishes */, APPEND_NO_ROOM };

/* Adds a live record that fits, and sets its address. Its `idle_s` counts from `now_ms`. One that
 * `is_moved` is a copy of a live record, and may use the reserved segments. */
enum append_result disk_append(struct disk *disk, enum pool pool, struct disk_record record,
                               bool is_moved, uint64_t now_ms, uint64_t *address);

/* Counts a record in or out, by the size that its code stands for. */
static inline void disk_count_live(struct disk *disk, uint64_t address, uint32_t size_code,
                                   int64_t sign) {
    atomic_fetch_add(&disk_segment_at(disk, address)->live_bytes,
                     (uint64_t)sign * disk_size_of_code(size_code));
    atomic_fetch_add_explicit(&disk->records, (uint64_t)sign, memory_order_relaxed);
}

/* Whether a live record has reached its file. */
static inline bool disk_is_written(const struct disk *disk, uint64_t address) {
    return disk_offset_in_segment(disk, address) < disk_segment_at(disk, address)->written_bytes;
}

/* Copies up to `size` bytes from a live record on, if it is still in a write buffer. Returns how
 * many, or 0. */
uint32_t disk_copy_buffered(struct disk *disk, uint64_t address, char *to, uint32_t size);

/* Starts writing all that is buffered. Returns whether every write has finished. */
bool disk_flush(struct disk *disk);

/* With the mutex. The free segments of the files that take writes. */
uint32_t disk_count_free(const struct disk *disk);

/* With the mutex. Brings `is_behind` and `is_congested` up to date. */
void disk_judge_lag(struct disk *disk);
