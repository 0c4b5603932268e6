#include "ring/state/fsm.h"

enum command { COMMAND_OPEN, COMMAND_SETTLE, COMMAND_TIMELINE };

void fsm_free(struct fsm *fsm) {
    cluster_map_destroy(fsm->current);
    cluster_map_destroy(fsm->previous);
    *fsm = (struct fsm){0};
}

void fsm_put_open(struct buffer *command, const struct fsm *fsm, const struct cluster_map *next) {
    wire_put_uint(command, COMMAND_OPEN);
    cluster_map_put(command, fsm->current, next);
}

void fsm_put_settle(struct buffer *command, const struct fsm *fsm) {
    wire_put_uint(command, COMMAND_SETTLE);
    wire_put_uint(command, fsm->current->epoch);
}

void fsm_put_timeline(struct buffer *command, uint32_t id) {
    wire_put_uint(command, COMMAND_TIMELINE);
    wire_put_uint(command, id);
}

static bool open_epoch(struct fsm *fsm, struct wire_reader *reader) {
    if (fsm->previous) return false;
    struct cluster_map *next = cluster_map_get(reader, fsm->current);
    if (!wire_done(reader)) {
        cluster_map_destroy(next);
        return false;
    }
    fsm->previous = fsm->current;
    fsm->current = next;
    return true;
}

static bool settle_epoch(struct fsm *fsm, struct wire_reader *reader) {
    uint64_t epoch = wire_get_uint(reader, UINT32_MAX);
    if (!wire_done(reader) || !fsm->previous || epoch != fsm->current->epoch) return false;
    cluster_map_destroy(fsm->previous);
    fsm->previous = NULL;
    return true;
}

static bool begin_timeline(struct fsm *fsm, struct wire_reader *reader) {
    uint32_t id = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    if (!wire_done(reader) || fsm->timelines.number == INT32_MAX) return false;
    timelines_begin(&fsm->timelines, (struct timeline_start){id, fsm->current->epoch + 1});
    return true;
}

bool fsm_apply(struct fsm *fsm, const void *command, size_t size) {
    struct wire_reader reader = wire_read(command, size);
    if (!fsm->current) return false;
    switch (wire_get_uint(&reader, COMMAND_TIMELINE)) {
    case COMMAND_OPEN:
        return open_epoch(fsm, &reader);
    case COMMAND_SETTLE:
        return settle_epoch(fsm, &reader);
    default:
        return begin_timeline(fsm, &reader);
    }
}

/* The timelines, the last settled map, then the open one, if any, as its difference. */
void fsm_put(struct buffer *buffer, const struct fsm *fsm) {
    timelines_put(buffer, &fsm->timelines, TIMELINES_KEPT);
    cluster_map_put(buffer, NULL, fsm_settled(fsm));
    if (fsm->previous) cluster_map_put(buffer, fsm->previous, fsm->current);
}

struct fsm fsm_decode(const void *data, size_t size) {
    struct wire_reader reader = wire_read(data, size);
    struct fsm fsm = {.timelines = timelines_get(&reader)};
    fsm.current = cluster_map_get(&reader, NULL);
    if (wire_left(&reader) && !open_epoch(&fsm, &reader)) fsm_free(&fsm);
    return fsm;
}

bool fsm_is_snapshot(const void *data, size_t size) {
    struct fsm fsm = fsm_decode(data, size);
    bool is_good = fsm.current != NULL;
    fsm_free(&fsm);
    return is_good;
}
