/* The numbers of a disk tier. */
#pragma once

#include <stdint.h>

enum disk_counter {
    DISK_RECORDS_WRITTEN, /* moved ones too */
    DISK_BYTES_WRITTEN,   /* to the files */
    DISK_RECORDS_READ,
    DISK_BYTES_READ,
    DISK_RECORDS_EVICTED,
    DISK_BYTES_EVICTED,
    DISK_RECORDS_MOVED,   /* out of a segment that was to be used again */
    DISK_RECORDS_LOST,    /* that should have been moved */
    DISK_RECORDS_SKIPPED, /* evicted with their segment */
    DISK_RECORDS_RECALLED,
    DISK_BAD_RECORDS,
    DISK_UNREADABLE, /* times that a record was wanted from a disk that had failed or hung */
    DISK_ERRORS,
    DISK_SEGMENTS_OPENED,
    DISK_SEGMENTS_EVICTED,
    DISK_SEGMENTS_FREED,
    DISK_COUNTERS,
};

struct disk_stats {
    uint64_t counters[DISK_COUNTERS];
    uint64_t capacity_bytes, segment_bytes;
    uint64_t usable_bytes; /* about what its live records can come to, with this much memory */
    uint64_t records, live_bytes;
    uint64_t free_segments, used_segments;
    uint64_t queued_writes;
    uint64_t troubled_files; /* that hang, or have failed in the last seconds */
};
