#include "ring/raft/consensus_log.h"

#include <stdlib.h>

enum { MAX_SAVED_ENTRIES = 1 << 16 };

void servers_put(struct buffer *buffer, const struct servers *servers) {
    voter_set_put(buffer, &servers->voters);
    wire_put_uint(buffer, servers->count);
    for (uint32_t i = 0; i < servers->count; i++) wire_put_uint(buffer, servers->ids[i]);
}

bool servers_decode(const void *data, size_t size, struct servers *servers) {
    struct wire_reader reader = wire_read(data, size);
    servers->voters = voter_set_get(&reader);
    servers->count = (uint32_t)wire_get_count(&reader, CONSENSUS_LOG_MAX_SERVERS);
    uint32_t voting = 0;
    for (uint32_t i = 0; i < servers->count; i++) {
        servers->ids[i] = wire_get_uint(&reader, UINT64_MAX);
        if (servers->ids[i] <= (i ? servers->ids[i - 1] : 0)) return false;
        voting += voter_set_includes(&servers->voters, servers->ids[i]);
    }
    return wire_done(&reader) && voting == servers->voters.count;
}

static void check_servers(struct wire_reader *reader, const void *data, size_t size) {
    struct servers servers;
    if (!servers_decode(data, size, &servers)) wire_fail(reader);
}

void log_entry_put(struct buffer *buffer, const struct log_entry *entry) {
    wire_put_uint(buffer, entry->term);
    wire_put_uint(buffer, entry->kind);
    wire_put_bytes(buffer, entry->data, entry->size);
}

struct log_entry log_entry_get(struct wire_reader *reader, uint64_t least_term,
                               uint64_t most_term) {
    struct log_entry entry = {.term = wire_get_uint(reader, most_term)};
    entry.kind = (enum entry_kind)wire_get_uint(reader, ENTRY_SERVERS);
    entry.data = wire_get_bytes(reader, CONSENSUS_LOG_MAX_BYTES, &entry.size);
    if (entry.term < MAX_OF(least_term, 1)) wire_fail(reader);
    if (entry.kind == ENTRY_SERVERS) check_servers(reader, entry.data, entry.size);
    return entry;
}

void log_snapshot_put(struct buffer *buffer, const struct log_snapshot *snapshot) {
    wire_put_uint(buffer, snapshot->index);
    wire_put_uint(buffer, snapshot->term);
    wire_put_uint(buffer, snapshot->servers_index);
    wire_put_bytes(buffer, buffer_data(&snapshot->servers), buffer_size(&snapshot->servers));
    wire_put_bytes(buffer, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
}

static void get_buffer(struct wire_reader *reader, struct buffer *buffer) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, CONSENSUS_LOG_MAX_BYTES, &size);
    buffer_append(buffer, data, size);
}

struct log_snapshot log_snapshot_get(struct wire_reader *reader) {
    struct log_snapshot snapshot = {.index = wire_get_uint(reader, CONSENSUS_LOG_MAX_NUMBER)};
    snapshot.term = wire_get_uint(reader, CONSENSUS_LOG_MAX_NUMBER);
    snapshot.servers_index = wire_get_uint(reader, snapshot.index);
    get_buffer(reader, &snapshot.servers);
    get_buffer(reader, &snapshot.state);
    if (snapshot.index < 2 || !snapshot.term || !snapshot.servers_index) wire_fail(reader);
    check_servers(reader, buffer_data(&snapshot.servers), buffer_size(&snapshot.servers));
    return snapshot;
}

void log_snapshot_free(struct log_snapshot *snapshot) {
    buffer_free(&snapshot->servers);
    buffer_free(&snapshot->state);
}

struct consensus_log consensus_log_found(uint64_t founder_id, const struct buffer *state) {
    /* Guard: libraft never catches a joiner up from a snapshot at index 1. */
    struct log_snapshot snapshot = {.index = 2, .term = 1, .servers_index = 1};
    servers_put(&snapshot.servers, &(struct servers){{1, {founder_id}}, 1, {founder_id}});
    buffer_append(&snapshot.state, buffer_data(state), buffer_size(state));
    struct consensus_log log = {.term = snapshot.term};
    consensus_log_install(&log, snapshot);
    return log;
}

static void truncate_to(struct consensus_log *log, uint32_t count) {
    while (log->count > count) free((char *)log->entries[--log->count].data);
}

void consensus_log_free(struct consensus_log *log) {
    truncate_to(log, 0);
    free(log->entries);
    log_snapshot_free(&log->snapshot);
    *log = (struct consensus_log){0};
}

const struct log_entry *consensus_log_entry(const struct consensus_log *log, uint64_t index) {
    if (index <= log->offset || index > consensus_log_last_index(log)) return NULL;
    return &log->entries[index - log->offset - 1];
}

uint64_t consensus_log_term_of(const struct consensus_log *log, uint64_t index) {
    const struct log_entry *entry = consensus_log_entry(log, index);
    if (entry) return entry->term;
    return index == log->snapshot.index ? log->snapshot.term : 0;
}

struct log_position consensus_log_last(const struct consensus_log *log) {
    uint64_t index = consensus_log_last_index(log);
    return (struct log_position){consensus_log_term_of(log, index), index};
}

struct log_position consensus_log_committed(const struct consensus_log *log) {
    return (struct log_position){consensus_log_term_of(log, log->applied), log->applied};
}

void consensus_log_write(struct consensus_log *log, uint64_t index, const struct log_entry *entry) {
    CHECK(index > log->applied && index <= consensus_log_last_index(log) + 1);
    truncate_to(log, (uint32_t)(index - log->offset - 1));
    char *data = must_calloc(entry->size + 1, 1);
    if (entry->size) memcpy(data, entry->data, entry->size);
    log->entries = must_realloc(log->entries, log->count + 1, sizeof *entry);
    log->entries[log->count++] = (struct log_entry){entry->term, entry->kind, data, entry->size};
}

void consensus_log_compact(struct consensus_log *log, struct log_snapshot snapshot,
                           uint32_t trailing) {
    log_snapshot_free(&log->snapshot);
    log->snapshot = snapshot;
    if (snapshot.index - log->offset <= trailing) return;
    uint32_t dropped = (uint32_t)(snapshot.index - log->offset - trailing);
    for (uint32_t i = 0; i < dropped; i++) free((char *)log->entries[i].data);
    log->count -= dropped;
    log->offset += dropped;
    memmove(log->entries, log->entries + dropped, log->count * sizeof(struct log_entry));
}

void consensus_log_install(struct consensus_log *log, struct log_snapshot snapshot) {
    truncate_to(log, 0);
    log_snapshot_free(&log->snapshot);
    log->snapshot = snapshot;
    log->offset = log->applied = snapshot.index;
}

void consensus_log_put(struct buffer *buffer, const struct consensus_log *log) {
    wire_put_uint(buffer, log->term);
    wire_put_uint(buffer, log->voted_for);
    wire_put_uint(buffer, log->snapshot.index != 0);
    if (!log->snapshot.index) return;
    log_snapshot_put(buffer, &log->snapshot);
    uint64_t last = consensus_log_last_index(log);
    wire_put_uint(buffer, last - log->snapshot.index);
    for (uint64_t index = log->snapshot.index + 1; index <= last; index++)
        log_entry_put(buffer, consensus_log_entry(log, index));
    wire_put_uint(buffer, log->applied);
}

struct consensus_log consensus_log_get(struct wire_reader *reader) {
    struct consensus_log log = {.term = wire_get_uint(reader, CONSENSUS_LOG_MAX_NUMBER)};
    log.voted_for = wire_get_uint(reader, log.term ? UINT64_MAX : 0);
    if (!wire_get_uint(reader, 1)) return log;
    consensus_log_install(&log, log_snapshot_get(reader));
    if (log.snapshot.term > log.term) wire_fail(reader);
    for (size_t left = wire_get_count(reader, MAX_SAVED_ENTRIES); left && !reader->failed; left--) {
        uint64_t last = consensus_log_last_index(&log);
        struct log_entry entry = log_entry_get(reader, consensus_log_term_of(&log, last), log.term);
        consensus_log_write(&log, last + 1, &entry);
    }
    log.applied = wire_get_uint(reader, consensus_log_last_index(&log));
    if (log.applied < log.snapshot.index) wire_fail(reader);
    return log;
}
