#include "ring/raft/consensus_log.h"

#include <stdlib.h>

enum { MAX_SAVED_ENTRIES = 1 << 16 };

enum { SERVERS_VOTERS = 0, SERVERS_ALL = 1 };
enum { LOG_ENTRY_TERM = 0, LOG_ENTRY_KIND = 1, LOG_ENTRY_DATA = 2 };

enum {
    SNAPSHOT_INDEX = 0,
    SNAPSHOT_TERM = 1,
    SNAPSHOT_SERVERS_INDEX = 2,
    SNAPSHOT_SERVERS = 3,
    SNAPSHOT_STATE = 4,
};

enum { LOG_TERM = 0, LOG_VOTED_FOR = 1, LOG_SNAPSHOT = 2, LOG_ENTRIES = 3, LOG_APPLIED = 4 };

void servers_put(struct buffer *buffer, const struct server_set *servers) {
    struct map_writer map = map_begin(buffer);
    voter_set_put(&map, SERVERS_VOTERS, &servers->voters);
    map_put_array(&map, SERVERS_ALL, servers->count);
    for (uint32_t i = 0; i < servers->count; i++) wire_put_uint(buffer, servers->ids[i]);
    map_end(&map);
}

bool servers_decode(const void *data, size_t size, struct server_set *servers) {
    struct document document;
    struct field map = document_open(&document, data, size);
    struct field all = map_field(map, SERVERS_ALL);
    servers->voters = voter_set_get(map_field(map, SERVERS_VOTERS));
    servers->count = (uint32_t)field_count(all, CONSENSUS_LOG_MAX_SERVERS);
    uint32_t voting = 0;
    for (uint32_t i = 0; i < servers->count; i++) {
        servers->ids[i] = field_uint(field_at(all, i), UINT64_MAX);
        if (servers->ids[i] <= (i ? servers->ids[i - 1] : 0)) field_fail(all);
        voting += voter_set_includes(&servers->voters, servers->ids[i]);
    }
    return document_close(&document) && voting == servers->voters.count;
}

static void check_servers(struct field field, const void *data, size_t size) {
    struct server_set servers;
    if (!servers_decode(data, size, &servers)) field_fail(field);
}

void log_entry_put(struct buffer *buffer, const struct log_entry *entry) {
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, LOG_ENTRY_TERM, entry->term);
    map_put_uint(&map, LOG_ENTRY_KIND, entry->kind);
    map_put_bytes(&map, LOG_ENTRY_DATA, entry->data, entry->size);
    map_end(&map);
}

struct log_entry log_entry_get(struct field field, uint64_t least_term, uint64_t most_term) {
    struct log_entry entry = {.term = map_uint(field, LOG_ENTRY_TERM, most_term),
                              .kind =
                                  (enum entry_kind)map_uint(field, LOG_ENTRY_KIND, ENTRY_SERVERS)};
    entry.data =
        field_bytes(map_field(field, LOG_ENTRY_DATA), CONSENSUS_LOG_MAX_BYTES, &entry.size);
    if (entry.term < MAX_OF(least_term, 1)) field_fail(field);
    if (entry.kind == ENTRY_SERVERS) check_servers(field, entry.data, entry.size);
    return entry;
}

void log_snapshot_put(struct buffer *buffer, const struct log_snapshot *snapshot) {
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, SNAPSHOT_INDEX, snapshot->index);
    map_put_uint(&map, SNAPSHOT_TERM, snapshot->term);
    map_put_uint(&map, SNAPSHOT_SERVERS_INDEX, snapshot->servers_index);
    map_put_bytes(&map, SNAPSHOT_SERVERS, buffer_data(&snapshot->servers),
                  buffer_size(&snapshot->servers));
    map_put_bytes(&map, SNAPSHOT_STATE, buffer_data(&snapshot->state),
                  buffer_size(&snapshot->state));
    map_end(&map);
}

static void get_buffer(struct field field, struct buffer *buffer) {
    size_t size = 0;
    const char *data = field_bytes(field, CONSENSUS_LOG_MAX_BYTES, &size);
    buffer_append(buffer, data, size);
}

struct log_snapshot log_snapshot_get(struct field field) {
    struct log_snapshot snapshot = {
        .index = map_uint(field, SNAPSHOT_INDEX, CONSENSUS_LOG_MAX_NUMBER),
        .term = map_uint(field, SNAPSHOT_TERM, CONSENSUS_LOG_MAX_NUMBER)};
    snapshot.servers_index = map_uint(field, SNAPSHOT_SERVERS_INDEX, snapshot.index);
    get_buffer(map_field(field, SNAPSHOT_SERVERS), &snapshot.servers);
    get_buffer(map_field(field, SNAPSHOT_STATE), &snapshot.state);
    if (snapshot.index < 2 || !snapshot.term || !snapshot.servers_index) field_fail(field);
    check_servers(field, buffer_data(&snapshot.servers), buffer_size(&snapshot.servers));
    return snapshot;
}

void log_snapshot_free(struct log_snapshot *snapshot) {
    buffer_free(&snapshot->servers);
    buffer_free(&snapshot->state);
}

struct consensus_log consensus_log_found(uint64_t founder_id, const struct buffer *state) {
    /* Guard: libraft never catches a joiner up from a snapshot at index 1. */
    struct log_snapshot snapshot = {.index = 2, .term = 1, .servers_index = 1};
    servers_put(&snapshot.servers, &(struct server_set){{1, {founder_id}}, 1, {founder_id}});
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
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, LOG_TERM, log->term);
    map_put_uint(&map, LOG_VOTED_FOR, log->voted_for);
    if (log->snapshot.index) log_snapshot_put(map_put_key(&map, LOG_SNAPSHOT), &log->snapshot);
    uint64_t last = consensus_log_last_index(log);
    map_put_array(&map, LOG_ENTRIES, last - log->snapshot.index);
    for (uint64_t index = log->snapshot.index + 1; index <= last; index++)
        log_entry_put(buffer, consensus_log_entry(log, index));
    map_put_uint(&map, LOG_APPLIED, log->applied);
    map_end(&map);
}

struct consensus_log consensus_log_get(struct field field) {
    struct consensus_log log = {.term = map_uint(field, LOG_TERM, CONSENSUS_LOG_MAX_NUMBER)};
    log.voted_for = map_uint(field, LOG_VOTED_FOR, log.term ? UINT64_MAX : 0);
    struct field snapshot = map_field(field, LOG_SNAPSHOT);
    if (!snapshot.object) return log;
    consensus_log_install(&log, log_snapshot_get(snapshot));
    if (log.snapshot.term > log.term) field_fail(field);
    struct field entries = map_field(field, LOG_ENTRIES);
    for (size_t i = 0; i < field_count(entries, MAX_SAVED_ENTRIES); i++) {
        uint64_t last = consensus_log_last_index(&log);
        struct log_entry entry =
            log_entry_get(field_at(entries, i), consensus_log_term_of(&log, last), log.term);
        consensus_log_write(&log, last + 1, &entry);
    }
    log.applied = map_uint(field, LOG_APPLIED, consensus_log_last_index(&log));
    if (log.applied < log.snapshot.index) field_fail(field);
    return log;
}
