#include "ring/state/state_file.h"

#include "base/checksum.h"
#include "ring/state/fsm.h"

#define START_AFRESH "empty the data directory, and this node will rejoin as a new one"

enum { GENERATION_UUID = 0, GENERATION_NUMBER = 1, GENERATION_CLUSTER_ID = 2 };

enum {
    FILE_NODE_ID = 0,
    FILE_BOOT_COUNT = 1,
    FILE_GENERATION = 2,
    FILE_LEFT_CLUSTER = 3,
    FILE_PROMISED_CLUSTER_ID = 4,
    FILE_FOUNDER_ID = 5,
    FILE_FOUNDER_NAME = 6,
    FILE_LOG = 7,
};

bool generation_succeeds(const struct generation *later, const struct generation *earlier) {
    if (later->cluster_uuid != earlier->cluster_uuid) return false;
    if (later->number != earlier->number) return later->number > earlier->number;
    return later->cluster_id > earlier->cluster_id;
}

void generation_put(struct buffer *buffer, const struct generation *generation) {
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, GENERATION_UUID, generation->cluster_uuid);
    map_put_uint(&map, GENERATION_NUMBER, generation->number);
    map_put_uint(&map, GENERATION_CLUSTER_ID, generation->cluster_id);
    map_end(&map);
}

struct generation generation_get(struct field field) {
    struct generation generation = {map_u64(field, GENERATION_UUID),
                                    map_uint(field, GENERATION_NUMBER, INT64_MAX),
                                    map_u64(field, GENERATION_CLUSTER_ID)};
    if (!generation.cluster_uuid != !generation.cluster_id) field_fail(field);
    return generation;
}

void state_file_put_checksum(struct buffer *buffer) {
    uint64_t sum = htobe64(checksum_bytes(buffer_data(buffer), buffer_size(buffer), 0));
    buffer_append(buffer, &sum, sizeof sum);
}

void state_file_encode(struct buffer *buffer, const struct identity *identity,
                       const struct consensus_log *log) {
    buffer_clear(buffer);
    wire_put_uint(buffer, STATE_FILE_VERSION);
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, FILE_NODE_ID, identity->node_id);
    map_put_uint(&map, FILE_BOOT_COUNT, identity->boot_count);
    generation_put(map_put_key(&map, FILE_GENERATION), &identity->generation);
    map_put_uint(&map, FILE_LEFT_CLUSTER, identity->left_cluster);
    map_put_uint(&map, FILE_PROMISED_CLUSTER_ID, identity->promise.cluster_id);
    map_put_uint(&map, FILE_FOUNDER_ID, identity->promise.founder_id);
    map_put_text(&map, FILE_FOUNDER_NAME, identity->promise.founder_name);
    consensus_log_put(map_put_key(&map, FILE_LOG), log);
    map_end(&map);
    state_file_put_checksum(buffer);
}

static bool read_map(const struct wire_reader *reader, struct identity *identity,
                     struct consensus_log *log) {
    struct document document;
    struct field map = document_open(&document, reader->at, wire_left(reader));
    *identity = (struct identity){
        .node_id = map_u64(map, FILE_NODE_ID),
        .boot_count = map_u32(map, FILE_BOOT_COUNT),
        .generation = generation_get(map_field(map, FILE_GENERATION)),
        .left_cluster = map_u64(map, FILE_LEFT_CLUSTER),
        .promise = {map_u64(map, FILE_PROMISED_CLUSTER_ID), map_u64(map, FILE_FOUNDER_ID), ""}};
    field_string(map_field(map, FILE_FOUNDER_NAME), identity->promise.founder_name,
                 sizeof identity->promise.founder_name);
    *log = consensus_log_get(map_field(map, FILE_LOG));
    const struct buffer *state = &log->snapshot.state;
    return document_close(&document) && identity->node_id &&
           (!log->snapshot.index || (identity->generation.cluster_uuid &&
                                     fsm_is_snapshot(buffer_data(state), buffer_size(state))));
}

uint64_t state_file_open(const void *data, size_t size, struct wire_reader *body) {
    uint64_t sum = 0;
    if (size <= sizeof sum) return 0;
    size -= sizeof sum;
    memcpy(&sum, (const char *)data + size, sizeof sum);
    *body = wire_read(data, size);
    return be64toh(sum) == checksum_bytes(data, size, 0) ? wire_get_uint(body, UINT64_MAX) : 0;
}

const char *state_file_decode(const void *data, size_t size, struct identity *identity,
                              struct consensus_log *log) {
    *log = (struct consensus_log){0};
    struct wire_reader body;
    uint64_t version = state_file_open(data, size, &body);
    if (version > STATE_FILE_VERSION)
        return "the saved state has another release's format: run that release, or " START_AFRESH;
    if (version == STATE_FILE_VERSION && read_map(&body, identity, log)) return NULL;
    consensus_log_free(log);
    return "the saved state is damaged: " START_AFRESH;
}
