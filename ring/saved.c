#include "ring/saved.h"

#include "ring/ledger.h"
#include "ring/seal.h"

#define START_AFRESH "empty the data directory, and this node will rejoin as a new one"

void saved_encode(struct buffer *buffer, const struct identity *identity,
                  const struct journal *journal) {
    seal_begin(buffer, SAVED_VERSION);
    wire_put_uint(buffer, identity->node_id);
    wire_put_uint(buffer, identity->boot_count);
    lineage_put(buffer, &identity->lineage);
    wire_put_uint(buffer, identity->forsaken);
    wire_put_uint(buffer, identity->pledge.cluster_id);
    wire_put_uint(buffer, identity->pledge.founder_id);
    wire_put_text(buffer, identity->pledge.founder_name);
    journal_put(buffer, journal);
    seal_end(buffer);
}

/* Format 1 differs only in that its snapshot does not start with timelines. */
static void migrate_from_format_1(struct snapshot *snapshot) {
    struct buffer state = {0};
    timelines_put(&state, &(struct timelines){0}, 0);
    buffer_append(&state, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
    buffer_free(&snapshot->state);
    snapshot->state = state;
}

const char *saved_decode(const void *data, size_t size, struct identity *identity,
                         struct journal *journal) {
    static const char damaged[] = "the saved state is damaged: " START_AFRESH;
    *journal = (struct journal){0};
    struct wire_reader reader;
    enum seal_verdict verdict = seal_open(data, size, SAVED_VERSION, &reader);
    if (verdict == SEAL_DAMAGED) return damaged;
    bool is_format_1 = verdict == SEAL_OTHER_VERSION;
    if (is_format_1 && seal_open(data, size, 1, &reader) != SEAL_GOOD)
        return "the saved state has another release's format: run that release, or " START_AFRESH;
    identity->node_id = wire_get_uint(&reader, UINT64_MAX);
    identity->boot_count = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    identity->lineage = lineage_get(&reader);
    identity->forsaken = wire_get_uint(&reader, UINT64_MAX);
    identity->pledge.cluster_id = wire_get_uint(&reader, UINT64_MAX);
    identity->pledge.founder_id = wire_get_uint(&reader, UINT64_MAX);
    wire_get_text(&reader, identity->pledge.founder_name, sizeof identity->pledge.founder_name);
    *journal = journal_get(&reader);
    if (is_format_1) migrate_from_format_1(&journal->snapshot);
    const struct buffer *state = &journal->snapshot.state;
    bool is_blank = !journal->snapshot.index;
    if (wire_done(&reader) && identity->node_id &&
        (is_blank ||
         (identity->lineage.family && ledger_is_snapshot(buffer_data(state), buffer_size(state)))))
        return NULL;
    journal_free(journal);
    return damaged;
}
