#include "ring/state/fsm.h"

#include "ring/placement/map_codec.h"

enum { COMMAND_KIND = 0, COMMAND_MAP = 1, COMMAND_EPOCH = 2, COMMAND_TIMELINE_ID = 3 };
enum { KIND_OPEN = 1, KIND_SETTLE = 2, KIND_TIMELINE = 3 };
enum { STATE_SETTLED_MAP = 0, STATE_OPEN_MAP = 1 /* as its difference */, STATE_TIMELINES = 2 };

void fsm_free(struct fsm *fsm) {
    cluster_map_destroy(fsm->current);
    cluster_map_destroy(fsm->previous);
    *fsm = (struct fsm){0};
}

static struct map_writer begin_command(struct buffer *command, uint32_t kind, uint32_t epoch) {
    struct map_writer map = map_begin(command);
    map_put_uint(&map, COMMAND_KIND, kind);
    map_put_uint(&map, COMMAND_EPOCH, epoch);
    return map;
}

void fsm_put_open(struct buffer *command, const struct fsm *fsm, const struct cluster_map *next) {
    struct map_writer map = begin_command(command, KIND_OPEN, next->epoch);
    cluster_map_put(map_put_key(&map, COMMAND_MAP), fsm->current, next);
    map_end(&map);
}

void fsm_put_settle(struct buffer *command, const struct fsm *fsm) {
    struct map_writer map = begin_command(command, KIND_SETTLE, fsm->current->epoch);
    map_end(&map);
}

void fsm_put_timeline(struct buffer *command, uint32_t id) {
    struct map_writer map = begin_command(command, KIND_TIMELINE, 0);
    map_put_uint(&map, COMMAND_TIMELINE_ID, id);
    map_end(&map);
}

static void open_epoch(struct fsm *fsm, struct field difference) {
    CHECK(!fsm->previous);
    struct cluster_map *next = cluster_map_get(difference, fsm->current);
    if (!next) return;
    fsm->previous = fsm->current;
    fsm->current = next;
}

/* Returns whether it was the command's turn. */
static bool run_command(struct fsm *fsm, struct field command) {
    uint64_t kind = map_u64(command, COMMAND_KIND);
    uint32_t epoch = map_u32(command, COMMAND_EPOCH);
    uint32_t timeline_id = map_u32(command, COMMAND_TIMELINE_ID);
    switch (field_is_good(command) ? kind : 0) {
    case KIND_OPEN:
        if (fsm->previous || epoch != fsm->current->epoch + 1) return false;
        open_epoch(fsm, map_field(command, COMMAND_MAP));
        return true;
    case KIND_SETTLE:
        if (!fsm->previous || epoch != fsm->current->epoch) return false;
        cluster_map_destroy(fsm->previous);
        fsm->previous = NULL;
        return true;
    case KIND_TIMELINE:
        if (fsm->timelines.number == INT32_MAX) return false;
        timelines_begin(&fsm->timelines,
                        (struct timeline_start){timeline_id, fsm->current->epoch + 1});
        return true;
    default:
        return field_fail(command);
    }
}

enum fsm_outcome fsm_apply(struct fsm *fsm, const void *command, size_t size) {
    if (!fsm->current) return FSM_OUT_OF_TURN;
    struct document document;
    bool was_its_turn = run_command(fsm, document_open(&document, command, size));
    if (!document_close(&document)) return FSM_UNREADABLE;
    return was_its_turn ? FSM_APPLIED : FSM_OUT_OF_TURN;
}

void fsm_put(struct buffer *buffer, const struct fsm *fsm) {
    struct map_writer map = map_begin(buffer);
    cluster_map_put(map_put_key(&map, STATE_SETTLED_MAP), NULL, fsm_settled(fsm));
    if (fsm->previous)
        cluster_map_put(map_put_key(&map, STATE_OPEN_MAP), fsm->previous, fsm->current);
    timelines_put(&map, STATE_TIMELINES, &fsm->timelines, TIMELINES_KEPT);
    map_end(&map);
}

struct fsm fsm_decode(const void *data, size_t size) {
    struct document document;
    struct field map = document_open(&document, data, size);
    struct fsm fsm = {.current = cluster_map_get(map_field(map, STATE_SETTLED_MAP), NULL),
                      .timelines = timelines_get(map_field(map, STATE_TIMELINES))};
    struct field open = map_field(map, STATE_OPEN_MAP);
    if (open.object) open_epoch(&fsm, open);
    if (!document_close(&document)) fsm_free(&fsm);
    return fsm;
}

bool fsm_is_snapshot(const void *data, size_t size) {
    struct fsm fsm = fsm_decode(data, size);
    bool is_good = fsm.current != NULL;
    fsm_free(&fsm);
    return is_good;
}
