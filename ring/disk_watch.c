#include "ring/disk_watch.h"

#include "base/check.h"

bool disk_watch_is_due(const struct disk_watch *watch, bool has_changes, uint64_t now_ms) {
    if (watch->is_saving) return false;
    if (watch->has_failed) return now_ms >= watch->ended_ms + DISK_RETRY_MS;
    return has_changes || now_ms >= watch->ended_ms + DISK_PROBE_MS;
}

void disk_watch_begin(struct disk_watch *watch, uint64_t now_ms) {
    CHECK(!watch->is_saving);
    watch->is_saving = true;
    watch->began_ms = now_ms;
}

void disk_watch_end(struct disk_watch *watch, bool ok, uint64_t now_ms) {
    if (!ok || disk_watch_is_failing(watch, now_ms))
        watch->distrusted_until_ms = now_ms + DISK_DISTRUST_MS;
    watch->is_saving = false;
    watch->has_failed = !ok;
    watch->ended_ms = now_ms;
}

void disk_watch_excuse_pause(struct disk_watch *watch, uint64_t now_ms) {
    watch->began_ms = now_ms;
}

bool disk_watch_is_failing(const struct disk_watch *watch, uint64_t now_ms) {
    return watch->has_failed || (watch->is_saving && now_ms >= watch->began_ms + DISK_HUNG_MS);
}

bool disk_watch_is_distrusted(const struct disk_watch *watch, uint64_t now_ms) {
    return disk_watch_is_failing(watch, now_ms) || now_ms < watch->distrusted_until_ms;
}
