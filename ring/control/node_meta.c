#include "ring/control/node_meta.h"

enum {
    META_GENERATION = 0,
    META_PROFILE = 1,
    META_SETTINGS = 2,
    META_EXPECT = 3,
    META_UNINITIALIZED = 4,
    META_LEAVING = 5,
    META_NO_QUORUM = 6,
    META_LEADERLESS = 7,
    META_DISK_FAILING = 8,
    META_LAST_TERM = 9,
    META_LAST_INDEX = 10,
    META_COMMITTED_TERM = 11,
    META_COMMITTED_INDEX = 12,
    META_TIMELINES = 13,
};

void node_meta_put(struct buffer *buffer, const struct node_meta *meta) {
    struct map_writer map = map_begin(buffer);
    generation_put(map_put_key(&map, META_GENERATION), &meta->generation);
    profile_put(map_put_key(&map, META_PROFILE), &meta->profile);
    settings_put(map_put_key(&map, META_SETTINGS), &meta->settings);
    map_put_uint(&map, META_EXPECT, meta->expect);
    map_put_uint(&map, META_UNINITIALIZED, meta->uninitialized);
    map_put_uint(&map, META_LEAVING, meta->leaving);
    map_put_uint(&map, META_NO_QUORUM, meta->no_quorum);
    map_put_uint(&map, META_LEADERLESS, meta->leaderless);
    map_put_uint(&map, META_DISK_FAILING, meta->disk_failing);
    map_put_uint(&map, META_LAST_TERM, meta->last.term);
    map_put_uint(&map, META_LAST_INDEX, meta->last.index);
    map_put_uint(&map, META_COMMITTED_TERM, meta->committed.term);
    map_put_uint(&map, META_COMMITTED_INDEX, meta->committed.index);
    timelines_put(&map, META_TIMELINES, &meta->timelines, TIMELINES_KEPT);
    map_end(&map);
}

bool node_meta_decode(const void *data, size_t size, struct node_meta *meta) {
    struct document document;
    struct field map = document_open(&document, data, size);
    *meta = (struct node_meta){
        .generation = generation_get(map_field(map, META_GENERATION)),
        .profile = profile_get(map_field(map, META_PROFILE)),
        .settings = settings_get(map_field(map, META_SETTINGS)),
        .expect = map_u32(map, META_EXPECT),
        .uninitialized = map_bool(map, META_UNINITIALIZED),
        .leaving = map_bool(map, META_LEAVING),
        .no_quorum = map_bool(map, META_NO_QUORUM),
        .leaderless = map_bool(map, META_LEADERLESS),
        .disk_failing = map_bool(map, META_DISK_FAILING),
        .last = {map_u64(map, META_LAST_TERM), map_u64(map, META_LAST_INDEX)},
        .committed = {map_u64(map, META_COMMITTED_TERM), map_u64(map, META_COMMITTED_INDEX)},
        .timelines = timelines_get(map_field(map, META_TIMELINES))};
    return document_close(&document) && (meta->uninitialized || meta->generation.cluster_uuid);
}
