/* When to save the state, and whether the disk can be relied on for that.
 *
 * A voter that cannot save is no voter, and a quiet cluster saves nothing for days. So the state is
 * saved now and then as a probe, and a save that hangs counts as failed. A zeroed watch is valid.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    DISK_PROBE_MS = 10000,
    DISK_RETRY_MS = 500,
    DISK_HUNG_MS = 3000,
    DISK_DISTRUST_MS = 10000, /* after a failure, so that a flapping disk does not move votes */
};

struct disk_watch {
    bool is_saving, has_failed;
    uint64_t began_ms, ended_ms; /* of the last save */
    uint64_t distrusted_until_ms;
};

/* Whether to begin a save now. */
bool disk_watch_is_due(const struct disk_watch *watch, bool has_changes, uint64_t now_ms);
void disk_watch_begin(struct disk_watch *watch, uint64_t now_ms);
void disk_watch_end(struct disk_watch *watch, bool ok, uint64_t now_ms);

/* This process was stopped, which is not the disk's fault. */
void disk_watch_excuse_pause(struct disk_watch *watch, uint64_t now_ms);

/* Whether the last save failed, or the present one hangs. */
bool disk_watch_is_failing(const struct disk_watch *watch, uint64_t now_ms);

/* The same, or that was so a moment ago. */
bool disk_watch_is_distrusted(const struct disk_watch *watch, uint64_t now_ms);
