#include "ring/journal.h"

#include <stdlib.h>

enum { MAX_SAVED_ENTRIES = 1 << 16 };

void servers_put(struct buffer *buffer, const struct servers *servers) {
    voters_put(buffer, &servers->voters);
    wire_put_uint(buffer, servers->count);
    for (uint32_t i = 0; i < servers->count; i++) wire_put_uint(buffer, servers->ids[i]);
}

bool servers_decode(const void *data, size_t size, struct servers *servers) {
    struct wire_reader reader = wire_read(data, size);
    servers->voters = voters_get(&reader);
    servers->count = (uint32_t)wire_get_count(&reader, JOURNAL_MAX_SERVERS);
    uint32_t voting = 0;
    for (uint32_t i = 0; i < servers->count; i++) {
        servers->ids[i] = wire_get_uint(&reader, UINT64_MAX);
        if (servers->ids[i] <= (i ? servers->ids[i - 1] : 0)) return false;
        voting += voters_include(&servers->voters, servers->ids[i]);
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
    entry.data = wire_get_bytes(reader, JOURNAL_MAX_BYTES, &entry.size);
    if (entry.term < MAX_OF(least_term, 1)) wire_fail(reader);
    if (entry.kind == ENTRY_SERVERS) check_servers(reader, entry.data, entry.size);
    return entry;
}

void snapshot_put(struct buffer *buffer, const struct snapshot *snapshot) {
    wire_put_uint(buffer, snapshot->index);
    wire_put_uint(buffer, snapshot->term);
    wire_put_uint(buffer, snapshot->servers_index);
    wire_put_bytes(buffer, buffer_data(&snapshot->servers), buffer_size(&snapshot->servers));
    wire_put_bytes(buffer, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
}

static void get_buffer(struct wire_reader *reader, struct buffer *buffer) {
    size_t size = 0;
    const char *data = wire_get_bytes(reader, JOURNAL_MAX_BYTES, &size);
    buffer_append(buffer, data, size);
}

struct snapshot snapshot_get(struct wire_reader *reader) {
    struct snapshot snapshot = {.index = wire_get_uint(reader, JOURNAL_MAX_NUMBER)};
    snapshot.term = wire_get_uint(reader, JOURNAL_MAX_NUMBER);
    snapshot.servers_index = wire_get_uint(reader, snapshot.index);
    get_buffer(reader, &snapshot.servers);
    get_buffer(reader, &snapshot.state);
    if (snapshot.index < 2 || !snapshot.term || !snapshot.servers_index) wire_fail(reader);
    check_servers(reader, buffer_data(&snapshot.servers), buffer_size(&snapshot.servers));
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot) {
    buffer_free(&snapshot->servers);
    buffer_free(&snapshot->state);
}

struct journal journal_found(uint64_t founder_id, const struct buffer *state) {
    /* Guard: libraft never catches a joiner up from a snapshot at index 1. */
    struct snapshot snapshot = {.index = 2, .term = 1, .servers_index = 1};
    servers_put(&snapshot.servers, &(struct servers){{1, {founder_id}}, 1, {founder_id}});
    buffer_append(&snapshot.state, buffer_data(state), buffer_size(state));
    struct journal journal = {.term = snapshot.term};
    journal_install(&journal, snapshot);
    return journal;
}

static void truncate_to(struct journal *journal, uint32_t count) {
    while (journal->count > count) free((char *)journal->entries[--journal->count].data);
}

void journal_free(struct journal *journal) {
    truncate_to(journal, 0);
    free(journal->entries);
    snapshot_free(&journal->snapshot);
    *journal = (struct journal){0};
}

const struct log_entry *journal_entry(const struct journal *journal, uint64_t index) {
    if (index <= journal->offset || index > journal_last_index(journal)) return NULL;
    return &journal->entries[index - journal->offset - 1];
}

uint64_t journal_term_of(const struct journal *journal, uint64_t index) {
    const struct log_entry *entry = journal_entry(journal, index);
    if (entry) return entry->term;
    return index == journal->snapshot.index ? journal->snapshot.term : 0;
}

struct log_position journal_last(const struct journal *journal) {
    uint64_t index = journal_last_index(journal);
    return (struct log_position){journal_term_of(journal, index), index};
}

struct log_position journal_committed(const struct journal *journal) {
    return (struct log_position){journal_term_of(journal, journal->applied), journal->applied};
}

void journal_write(struct journal *journal, uint64_t index, const struct log_entry *entry) {
    CHECK(index > journal->applied && index <= journal_last_index(journal) + 1);
    truncate_to(journal, (uint32_t)(index - journal->offset - 1));
    char *data = must_calloc(entry->size + 1, 1);
    if (entry->size) memcpy(data, entry->data, entry->size);
    journal->entries = must_realloc(journal->entries, journal->count + 1, sizeof *entry);
    journal->entries[journal->count++] =
        (struct log_entry){entry->term, entry->kind, data, entry->size};
}

void journal_compact(struct journal *journal, struct snapshot snapshot, uint32_t trailing) {
    snapshot_free(&journal->snapshot);
    journal->snapshot = snapshot;
    if (snapshot.index - journal->offset <= trailing) return;
    uint32_t dropped = (uint32_t)(snapshot.index - journal->offset - trailing);
    for (uint32_t i = 0; i < dropped; i++) free((char *)journal->entries[i].data);
    journal->count -= dropped;
    journal->offset += dropped;
    memmove(journal->entries, journal->entries + dropped,
            journal->count * sizeof(struct log_entry));
}

void journal_install(struct journal *journal, struct snapshot snapshot) {
    truncate_to(journal, 0);
    snapshot_free(&journal->snapshot);
    journal->snapshot = snapshot;
    journal->offset = journal->applied = snapshot.index;
}

void journal_put(struct buffer *buffer, const struct journal *journal) {
    wire_put_uint(buffer, journal->term);
    wire_put_uint(buffer, journal->voted_for);
    wire_put_uint(buffer, journal->snapshot.index != 0);
    if (!journal->snapshot.index) return;
    snapshot_put(buffer, &journal->snapshot);
    uint64_t last = journal_last_index(journal);
    wire_put_uint(buffer, last - journal->snapshot.index);
    for (uint64_t index = journal->snapshot.index + 1; index <= last; index++)
        log_entry_put(buffer, journal_entry(journal, index));
    wire_put_uint(buffer, journal->applied);
}

struct journal journal_get(struct wire_reader *reader) {
    struct journal journal = {.term = wire_get_uint(reader, JOURNAL_MAX_NUMBER)};
    journal.voted_for = wire_get_uint(reader, journal.term ? UINT64_MAX : 0);
    if (!wire_get_uint(reader, 1)) return journal;
    journal_install(&journal, snapshot_get(reader));
    if (journal.snapshot.term > journal.term) wire_fail(reader);
    for (size_t left = wire_get_count(reader, MAX_SAVED_ENTRIES); left && !reader->failed; left--) {
        uint64_t last = journal_last_index(&journal);
        struct log_entry entry =
            log_entry_get(reader, journal_term_of(&journal, last), journal.term);
        journal_write(&journal, last + 1, &entry);
    }
    journal.applied = wire_get_uint(reader, journal_last_index(&journal));
    if (journal.applied < journal.snapshot.index) wire_fail(reader);
    return journal;
}
