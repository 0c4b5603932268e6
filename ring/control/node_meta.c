#include "ring/control/node_meta.h"

/* Other versions are dropped silently. Raise PEER_WIRE_VERSION with it, which is logged. */
enum { META_VERSION = 2 };

static void put_position(struct buffer *buffer, struct log_position position) {
    wire_put_uint(buffer, position.term);
    wire_put_uint(buffer, position.index);
}

static struct log_position get_position(struct wire_reader *reader) {
    struct log_position position = {.term = wire_get_uint(reader, UINT64_MAX)};
    position.index = wire_get_uint(reader, UINT64_MAX);
    return position;
}

void node_meta_put(struct buffer *buffer, const struct node_meta *meta) {
    wire_put_uint(buffer, META_VERSION);
    generation_put(buffer, &meta->generation);
    profile_put(buffer, &meta->profile);
    settings_put(buffer, &meta->settings);
    wire_put_uint(buffer, meta->expect);
    wire_put_uint(buffer, meta->uninitialized);
    wire_put_uint(buffer, meta->leaving);
    wire_put_uint(buffer, meta->no_quorum);
    wire_put_uint(buffer, meta->leaderless);
    wire_put_uint(buffer, meta->disk_failing);
    put_position(buffer, meta->last);
    put_position(buffer, meta->committed);
    timelines_put(buffer, &meta->timelines, TIMELINES_KEPT);
}

bool node_meta_decode(const void *data, size_t size, struct node_meta *meta) {
    struct wire_reader reader = wire_read(data, size);
    if (wire_get_uint(&reader, UINT32_MAX) != META_VERSION) return false;
    meta->generation = generation_get(&reader);
    meta->profile = profile_get(&reader);
    meta->settings = settings_get(&reader);
    meta->expect = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    meta->uninitialized = wire_get_uint(&reader, 1);
    meta->leaving = wire_get_uint(&reader, 1);
    meta->no_quorum = wire_get_uint(&reader, 1);
    meta->leaderless = wire_get_uint(&reader, 1);
    meta->disk_failing = wire_get_uint(&reader, 1);
    meta->last = get_position(&reader);
    meta->committed = get_position(&reader);
    meta->timelines = timelines_get(&reader);
    return wire_done(&reader) && (meta->uninitialized || meta->generation.cluster_uuid);
}
