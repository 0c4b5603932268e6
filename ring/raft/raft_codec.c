#include "ring/raft/raft_codec.h"

#include <inttypes.h>
#include <stdio.h>

enum { VOTE_VERSION = 2 }; /* the first whose results tell a pre-vote from a vote */

/* libraft's message types, by their wire numbers. */
static const uint8_t message_types[] = {
    [1] = RAFT_APPEND_ENTRIES,      [2] = RAFT_APPEND_ENTRIES_RESULT, [3] = RAFT_REQUEST_VOTE,
    [4] = RAFT_REQUEST_VOTE_RESULT, [5] = RAFT_INSTALL_SNAPSHOT,      [6] = RAFT_TIMEOUT_NOW,
};

enum {
    KEY_TYPE = 0,
    KEY_TERM = 1,
    KEY_LOG_INDEX = 2, /* of the entry before those sent, or else of the sender's last */
    KEY_LOG_TERM = 3,  /* likewise */
    KEY_COMMIT = 4,
    KEY_ENTRIES = 5,
    KEY_REJECTED = 6,
    KEY_DISRUPT_LEADER = 7,
    KEY_PRE_VOTE = 8,
    KEY_GRANTED = 9,
    KEY_SNAPSHOT = 10,
};

static void put_position(struct map_writer *map, uint64_t term, uint64_t log_index,
                         uint64_t log_term) {
    map_put_uint(map, KEY_TERM, term);
    map_put_uint(map, KEY_LOG_INDEX, log_index);
    map_put_uint(map, KEY_LOG_TERM, log_term);
}

/* Entries that do not fit are left out; the follower's refusal of the next message brings them. */
static void put_append(struct map_writer *map, const struct raft_append_entries *append,
                       const struct consensus_log *log) {
    uint64_t first = append->prev_log_index + 1;
    uint32_t count = 0;
    for (size_t bytes = 0; count < append->n_entries && bytes < CONSENSUS_LOG_MAX_BYTES / 2;
         count++)
        bytes += consensus_log_entry(log, first + count)->size;
    put_position(map, append->term, append->prev_log_index, append->prev_log_term);
    map_put_uint(map, KEY_COMMIT, append->leader_commit);
    struct buffer *out = map_put_array(map, KEY_ENTRIES, count);
    for (uint32_t i = 0; i < count; i++) log_entry_put(out, consensus_log_entry(log, first + i));
}

void codec_put_message(struct buffer *buffer, const struct raft_message *message,
                       const struct consensus_log *log) {
    const struct raft_append_entries_result *result = &message->append_entries_result;
    const struct raft_request_vote *request = &message->request_vote;
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    const struct raft_timeout_now *timeout = &message->timeout_now;
    struct map_writer map = map_begin(buffer);
    for (size_t number = 1; number < COUNT_OF(message_types); number++)
        if (message_types[number] == message->type) map_put_uint(&map, KEY_TYPE, number);
    CHECK(map.count == 1);
    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        put_append(&map, &message->append_entries, log);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        put_position(&map, result->term, result->last_log_index, 0);
        map_put_uint(&map, KEY_REJECTED, result->rejected);
        break;
    case RAFT_REQUEST_VOTE:
        put_position(&map, request->term, request->last_log_index, request->last_log_term);
        map_put_uint(&map, KEY_DISRUPT_LEADER, request->disrupt_leader);
        map_put_uint(&map, KEY_PRE_VOTE, request->pre_vote);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        map_put_uint(&map, KEY_TERM, vote->term);
        map_put_uint(&map, KEY_GRANTED, vote->vote_granted);
        map_put_uint(&map, KEY_PRE_VOTE, vote->pre_vote);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        map_put_uint(&map, KEY_TERM, message->install_snapshot.term);
        log_snapshot_put(map_put_key(&map, KEY_SNAPSHOT), &log->snapshot);
        break;
    default:
        put_position(&map, timeout->term, timeout->last_log_index, timeout->last_log_term);
    }
    map_end(&map);
}

static uint64_t get_index(struct field map, uint32_t key) {
    return map_uint(map, key, CONSENSUS_LOG_MAX_NUMBER);
}

static void get_append(struct field map, uint64_t term, struct log_position previous,
                       struct raft_received *received) {
    struct raft_append_entries *append = &received->message.append_entries;
    struct field entries = map_field(map, KEY_ENTRIES);
    append->term = term;
    append->prev_log_index = previous.index;
    append->prev_log_term = previous.term;
    append->leader_commit = get_index(map, KEY_COMMIT);
    append->n_entries = (unsigned)field_count(entries, CODEC_MAX_ENTRIES);
    /* Every log starts from a snapshot, so there is always a previous entry. */
    if (!previous.index || !previous.term) field_fail(map);
    for (unsigned i = 0; i < append->n_entries; i++) {
        uint64_t least = i ? received->entries[i - 1].term : previous.term;
        received->entries[i] = log_entry_get(field_at(entries, i), least, term);
    }
}

bool codec_get_message(struct field field, struct raft_received *received) {
    struct raft_message *message = &received->message;
    memset(message, 0, sizeof *message);
    received->snapshot = (struct log_snapshot){0};
    message->type = message_types[map_uint(field, KEY_TYPE, COUNT_OF(message_types) - 1)];
    uint64_t term = get_index(field, KEY_TERM);
    struct log_position at = {map_uint(field, KEY_LOG_TERM, term), get_index(field, KEY_LOG_INDEX)};
    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        get_append(field, term, at, received);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        message->append_entries_result.term = term;
        message->append_entries_result.rejected = get_index(field, KEY_REJECTED);
        message->append_entries_result.last_log_index = at.index;
        break;
    case RAFT_REQUEST_VOTE:
        message->request_vote =
            (struct raft_request_vote){.version = VOTE_VERSION,
                                       .term = term,
                                       .last_log_index = at.index,
                                       .last_log_term = at.term,
                                       .disrupt_leader = map_bool(field, KEY_DISRUPT_LEADER),
                                       .pre_vote = map_bool(field, KEY_PRE_VOTE)};
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        message->request_vote_result =
            (struct raft_request_vote_result){.version = VOTE_VERSION,
                                              .term = term,
                                              .vote_granted = map_bool(field, KEY_GRANTED),
                                              .pre_vote = map_bool(field, KEY_PRE_VOTE)};
        break;
    case RAFT_INSTALL_SNAPSHOT:
        message->install_snapshot.term = term;
        received->snapshot = log_snapshot_get(map_field(field, KEY_SNAPSHOT));
        if (received->snapshot.term > term) return false;
        break;
    case RAFT_TIMEOUT_NOW:
        message->timeout_now = (struct raft_timeout_now){
            .term = term, .last_log_index = at.index, .last_log_term = at.term};
        break;
    default:
        return false;
    }
    return term && field_is_good(field);
}

struct raft_configuration codec_configuration(const void *servers, size_t size) {
    struct server_set decoded;
    CHECK(servers_decode(servers, size, &decoded));
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    for (uint32_t i = 0; i < decoded.count; i++) {
        uint64_t id = decoded.ids[i];
        char address[17]; /* unused, but libraft wants each to differ */
        (void)snprintf(address, sizeof address, "%" PRIx64, id);
        int role = voter_set_includes(&decoded.voters, id) ? RAFT_VOTER : RAFT_STANDBY;
        CHECK(raft_configuration_add(&configuration, id, address, role) == 0);
    }
    return configuration;
}

struct raft_entry codec_entry(const struct log_entry *entry) {
    struct raft_entry result = {.term = entry->term, .type = RAFT_COMMAND};
    if (entry->kind == ENTRY_SERVERS) {
        struct raft_configuration configuration = codec_configuration(entry->data, entry->size);
        result.type = RAFT_CHANGE;
        CHECK(raft_configuration_encode(&configuration, &result.buf) == 0);
        raft_configuration_close(&configuration);
    } else {
        result.buf = (struct raft_buffer){raft_calloc(1, 1), 1};
        CHECK(result.buf.base);
    }
    result.batch = result.buf.base;
    return result;
}
