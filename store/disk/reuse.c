#include "store/disk/reuse.h"

#include <stdlib.h>
#include <string.h>

enum {
    ROUND_SHARE = 64,   /* of the segments, in one plan; each plan costs a walk of the index */
    SLACK_SEGMENTS = 2, /* free beyond those, when a plan is made */
    KEPT_PERCENT = 45,
    LAST_RESORT_PERCENT = 75, /* compacted if only that can give the expiring pool a segment */
    CROWDED_SHARE = 16,       /* of the most records, that are left when a plan is made */
};

struct candidate {
    uint64_t live_bytes, serial;
    uint64_t permille; /* of a new segment, that its live records would take */
    struct segment *segment;
};

struct survey {
    struct candidate *candidates; /* sealed, in a file that takes writes */
    uint32_t count;
    uint64_t live_bytes[POOL_COUNT];
};

static uint32_t count_round_segments(uint32_t segments) {
    return MAX_OF(segments / ROUND_SHARE, 1);
}

static uint32_t count_wanted_free(const struct disk *disk) {
    return count_round_segments(disk->segment_count) + SLACK_SEGMENTS;
}

static bool is_crowded(const struct disk *disk) {
    return disk->records >= disk->max_records - disk->max_records / CROWDED_SHARE;
}

static void free_dead_segments(struct disk *disk) {
    for (struct segment *segment = disk->segments; segment < disk->segments + disk->segment_count;
         segment++) {
        if (segment->state < SEGMENT_SEALED || segment->live_bytes || segment->buffer_count)
            continue;
        segment->state = SEGMENT_FREE;
        disk->files[segment->file].free_count++;
        disk_count(disk, DISK_SEGMENTS_FREED, 1);
    }
}

/* A doomed segment that is still there has only flushed records, and will soon be free. Returns how
 * many there are. */
static uint32_t take_survey(const struct disk *disk, struct survey *survey) {
    uint32_t doomed = 0;
    *survey =
        (struct survey){.candidates = must_calloc(disk->segment_count, sizeof *survey->candidates)};
    for (struct segment *segment = disk->segments; segment < disk->segments + disk->segment_count;
         segment++) {
        uint64_t live_bytes = segment->live_bytes;
        survey->live_bytes[segment->pool] += live_bytes;
        if (disk->files[segment->file].rests_until_ms) continue;
        doomed += segment->state == SEGMENT_DOOMED;
        uint64_t full_bytes = segment->full_bytes ? segment->full_bytes : disk_segment_bytes(disk);
        if (segment->state == SEGMENT_SEALED)
            survey->candidates[survey->count++] = (struct candidate){
                live_bytes, segment->serial, live_bytes * 1000 / full_bytes, segment};
    }
    return doomed;
}

/* `pool` may be POOL_COUNT, for either. */
static struct candidate *find_best(const struct survey *survey, enum pool pool, bool by_age) {
    struct candidate *best = NULL;
    for (struct candidate *next = survey->candidates; next < survey->candidates + survey->count;
         next++)
        if ((pool == POOL_COUNT || next->segment->pool == pool) &&
            (!best || (by_age ? next->serial < best->serial : next->permille < best->permille)))
            best = next;
    return best;
}

/* While memory is the limit, what the disk now holds is all that it can. */
static enum pool find_pool_over_share(const struct disk *disk, const struct survey *survey,
                                      uint32_t persistent_share) {
    uint64_t persistent = survey->live_bytes[POOL_PERSISTENT];
    uint64_t capacity = is_crowded(disk) ? persistent + survey->live_bytes[POOL_EXPIRING]
                                         : (uint64_t)disk->segment_count << disk->segment_shift;
    return persistent > capacity / 100 * persistent_share ? POOL_PERSISTENT : POOL_EXPIRING;
}

static struct candidate *choose(const struct disk *disk, const struct survey *survey,
                                uint32_t persistent_share, enum segment_fate *fate) {
    struct candidate *sparsest = is_crowded(disk) ? NULL : find_best(survey, POOL_COUNT, false);
    struct candidate *oldest =
        find_best(survey, find_pool_over_share(disk, survey, persistent_share), true);
    bool compacts = sparsest && sparsest->permille <=
                                    UINT64_C(10) * (oldest ? KEPT_PERCENT : LAST_RESORT_PERCENT);
    *fate = compacts ? FATE_COMPACTED : FATE_EVICTED;
    if (compacts) return sparsest;
    return oldest ? oldest : find_best(survey, POOL_COUNT, true);
}

static void doom_some(struct disk *disk, struct survey *survey, uint32_t persistent_share,
                      struct reuse_plan *plan) {
    memset(plan->fates, FATE_STAYS, disk->segment_count);
    plan->kept_bytes = 0;
    uint64_t compacted_permille = 0;
    for (uint32_t left = count_round_segments(survey->count + count_wanted_free(disk) + POOL_COUNT);
         left && survey->count; left--) {
        enum segment_fate fate;
        struct candidate *chosen = choose(disk, survey, persistent_share, &fate);
        chosen->segment->state = SEGMENT_DOOMED;
        plan->fates[chosen->segment - disk->segments] = (uint8_t)fate;
        if (fate == FATE_COMPACTED) {
            compacted_permille += chosen->permille;
        } else {
            plan->kept_bytes += chosen->live_bytes / 100 * KEPT_PERCENT;
            survey->live_bytes[chosen->segment->pool] -= chosen->live_bytes;
            disk_count(disk, DISK_SEGMENTS_EVICTED, 1);
        }
        *chosen = survey->candidates[--survey->count];
    }
    disk->reserved_segments = (uint32_t)(compacted_permille / 1000) + 1;
}

bool reuse_plan(struct disk *disk, uint32_t persistent_share, struct reuse_plan *plan) {
    pthread_mutex_lock(&disk->mutex);
    if (!disk->is_resuming) free_dead_segments(disk);
    bool is_planned = false;
    if (!disk->is_resuming &&
        (is_crowded(disk) || disk_count_free(disk) <= count_wanted_free(disk))) {
        struct survey survey;
        is_planned = !take_survey(disk, &survey) && survey.count;
        if (is_planned) doom_some(disk, &survey, persistent_share, plan);
        free(survey.candidates);
    }
    disk->is_reusing = is_planned;
    disk->is_refusing = false;
    disk_judge_lag(disk);
    pthread_mutex_unlock(&disk->mutex);
    return is_planned;
}

void reuse_end(struct disk *disk) {
    pthread_mutex_lock(&disk->mutex);
    disk->reserved_segments = 1;
    pthread_mutex_unlock(&disk->mutex);
}

bool reuse_is_near(struct disk *disk) {
    pthread_mutex_lock(&disk->mutex);
    bool is_near = disk->records > disk->max_records / 2 ||
                   disk_count_free(disk) < disk->segment_count - disk->segment_count / 4;
    pthread_mutex_unlock(&disk->mutex);
    return is_near;
}
