#include "store/disk/health.h"

#include <stdlib.h>
#include <string.h>

enum { BUSY_FOR_MS = 1000, USABLE_PERCENT = 90 };

/* Logging can block, so it is done after the mutex is released. */
struct file_news {
    int error;
    bool hangs, has_recovered;
};

/* A file stays troubled until it has had time to fail again. */
static struct file_news watch_file(const struct disk *disk, struct disk_file *file) {
    uint64_t now_ms = disk->now_ms;
    const struct write_buffer *oldest = TAILQ_FIRST(&file->queued);
    bool write_hangs = oldest && now_ms >= oldest->queued_ms + DISK_WRITE_HUNG_MS;
    if (write_hangs) file->rests_until_ms = MAX_OF(file->rests_until_ms, now_ms + 1);
    if (now_ms >= file->rests_until_ms) file->rests_until_ms = 0;
    if (!file->overdue_reads)
        file->hung_since_ms = 0;
    else if (!file->hung_since_ms)
        file->hung_since_ms = MAX_OF(now_ms, 1);

    struct file_news news = {.error = atomic_exchange(&file->last_error, 0),
                             .hangs = write_hangs || file->hung_since_ms};
    if (news.error || news.hangs) {
        file->troubled_until_ms = now_ms + (UINT64_C(2) * DISK_REST_MS);
        return log_is_due(&file->next_log_ms, now_ms) ? news : (struct file_news){0};
    }
    news.has_recovered = file->troubled_until_ms && now_ms >= file->troubled_until_ms;
    if (news.has_recovered) file->troubled_until_ms = 0;
    return news;
}

static void log_news(const struct disk *disk, const char *name, struct file_news news) {
    if (news.error || news.hangs)
        log_line(&disk->logger, LOG_LEVEL_ERROR,
                 "disk tier %s: %s; meanwhile items are served from memory and other copies, and "
                 "evicted if they do not fit",
                 name, news.error ? strerror(news.error) : "the disk does not answer");
    else if (news.has_recovered)
        log_line(&disk->logger, LOG_LEVEL_INFO, "disk tier %s: no error for %d s", name,
                 2 * DISK_REST_MS / 1000);
}

bool disk_watch(struct disk *disk, uint64_t now_ms) {
    struct file_news news[DISK_MAX_FILES];
    uint32_t file_count = disk->config.file_count;
    pthread_mutex_lock(&disk->mutex);
    disk->now_ms = MAX_OF(disk->now_ms, now_ms);
    for (uint32_t i = 0; i < file_count; i++) news[i] = watch_file(disk, &disk->files[i]);
    disk_judge_lag(disk);
    disk->is_refusing = false;
    bool is_busy = disk->appended_ms && disk->now_ms < disk->appended_ms + BUSY_FOR_MS;
    struct write_buffer *spare = is_busy ? NULL : TAILQ_FIRST(&disk->spare_buffers);
    if (spare) TAILQ_REMOVE(&disk->spare_buffers, spare, entry);
    pthread_mutex_unlock(&disk->mutex);
    free(spare);
    for (uint32_t i = 0; i < file_count; i++) log_news(disk, disk->config.file_names[i], news[i]);
    return is_busy || spare;
}

void disk_read_stats(struct disk *disk, struct disk_stats *stats) {
    *stats = (struct disk_stats){.segment_bytes = disk_segment_bytes(disk),
                                 .capacity_bytes = disk->segment_count * disk_segment_bytes(disk),
                                 .records = disk->records};
    for (size_t i = 0; i < DISK_COUNTERS; i++) stats->counters[i] = disk->counters[i];
    pthread_mutex_lock(&disk->mutex);
    for (const struct segment *segment = disk->segments;
         segment < disk->segments + disk->segment_count; segment++) {
        stats->live_bytes += segment->live_bytes;
        stats->used_segments += segment->state != SEGMENT_FREE;
    }
    for (const struct disk_file *file = disk->files; file < disk->files + disk->config.file_count;
         file++) {
        for (const struct write_buffer *buffer = TAILQ_FIRST(&file->queued); buffer;
             buffer = TAILQ_NEXT(buffer, entry))
            stats->queued_writes++;
        stats->troubled_files += file->troubled_until_ms != 0;
    }
    pthread_mutex_unlock(&disk->mutex);
    stats->free_segments = disk->segment_count - stats->used_segments;
    uint64_t most_bytes = stats->troubled_files ? 0 : stats->capacity_bytes;
    if (stats->records)
        most_bytes = MIN_OF(most_bytes, stats->live_bytes / stats->records * disk->max_records);
    stats->usable_bytes = MAX_OF(most_bytes / 100 * USABLE_PERCENT, stats->live_bytes);
}
