#include "ring/state/state_file.h"

#include "ring/state/checked_frame.h"
#include "ring/state/fsm.h"

#define START_AFRESH "empty the data directory, and this node will rejoin as a new one"

bool generation_succeeds(const struct generation *later, const struct generation *earlier) {
    if (later->cluster_uuid != earlier->cluster_uuid) return false;
    if (later->number != earlier->number) return later->number > earlier->number;
    return later->cluster_id > earlier->cluster_id;
}

void generation_put(struct buffer *buffer, const struct generation *generation) {
    wire_put_uint(buffer, generation->cluster_uuid);
    wire_put_uint(buffer, generation->number);
    wire_put_uint(buffer, generation->cluster_id);
}

struct generation generation_get(struct wire_reader *reader) {
    struct generation generation = {.cluster_uuid = wire_get_uint(reader, UINT64_MAX)};
    generation.number = wire_get_uint(reader, INT64_MAX);
    generation.cluster_id = wire_get_uint(reader, UINT64_MAX);
    if (!generation.cluster_uuid != !generation.cluster_id) wire_fail(reader);
    return generation;
}

void state_file_encode(struct buffer *buffer, const struct identity *identity,
                       const struct consensus_log *log) {
    checked_frame_begin(buffer, STATE_FILE_VERSION);
    wire_put_uint(buffer, identity->node_id);
    wire_put_uint(buffer, identity->boot_count);
    generation_put(buffer, &identity->generation);
    wire_put_uint(buffer, identity->left_cluster);
    wire_put_uint(buffer, identity->promise.cluster_id);
    wire_put_uint(buffer, identity->promise.founder_id);
    wire_put_text(buffer, identity->promise.founder_name);
    consensus_log_put(buffer, log);
    checked_frame_end(buffer);
}

/* Format 1 differs only in that its snapshot does not start with timelines. */
static void migrate_from_format_1(struct log_snapshot *snapshot) {
    struct buffer state = {0};
    timelines_put(&state, &(struct timelines){0}, 0);
    buffer_append(&state, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
    buffer_free(&snapshot->state);
    snapshot->state = state;
}

const char *state_file_decode(const void *data, size_t size, struct identity *identity,
                              struct consensus_log *log) {
    static const char damaged[] = "the saved state is damaged: " START_AFRESH;
    *log = (struct consensus_log){0};
    struct wire_reader reader;
    enum checked_frame_status verdict = checked_frame_open(data, size, STATE_FILE_VERSION, &reader);
    if (verdict == CHECKED_FRAME_DAMAGED) return damaged;
    bool is_format_1 = verdict == CHECKED_FRAME_OTHER_VERSION;
    if (is_format_1 && checked_frame_open(data, size, 1, &reader) != CHECKED_FRAME_GOOD)
        return "the saved state has another release's format: run that release, or " START_AFRESH;
    identity->node_id = wire_get_uint(&reader, UINT64_MAX);
    identity->boot_count = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    identity->generation = generation_get(&reader);
    identity->left_cluster = wire_get_uint(&reader, UINT64_MAX);
    identity->promise.cluster_id = wire_get_uint(&reader, UINT64_MAX);
    identity->promise.founder_id = wire_get_uint(&reader, UINT64_MAX);
    wire_get_text(&reader, identity->promise.founder_name, sizeof identity->promise.founder_name);
    *log = consensus_log_get(&reader);
    if (is_format_1) migrate_from_format_1(&log->snapshot);
    const struct buffer *state = &log->snapshot.state;
    bool is_blank = !log->snapshot.index;
    if (wire_done(&reader) && identity->node_id &&
        (is_blank || (identity->generation.cluster_uuid &&
                      fsm_is_snapshot(buffer_data(state), buffer_size(state)))))
        return NULL;
    consensus_log_free(log);
    return damaged;
}
