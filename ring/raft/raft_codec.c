#include "ring/raft/raft_codec.h"

#include <inttypes.h>
#include <stdio.h>

enum { VOTE_VERSION = 2 }; /* the first whose results tell a pre-vote from a vote */

static void put_numbers(struct buffer *buffer, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) wire_put_uint(buffer, numbers[i]);
}

#define PUT_NUMBERS(buffer, ...)                                                                   \
    put_numbers(buffer, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

/* Entries that do not fit are left out; the follower's refusal of the next message brings them. */
static void put_append(struct buffer *buffer, const struct raft_append_entries *append,
                       const struct consensus_log *log) {
    uint64_t first = append->prev_log_index + 1;
    uint32_t count = 0;
    for (size_t bytes = 0; count < append->n_entries && bytes < CONSENSUS_LOG_MAX_BYTES / 2;
         count++)
        bytes += consensus_log_entry(log, first + count)->size;
    PUT_NUMBERS(buffer, append->term, append->prev_log_index, append->prev_log_term,
                append->leader_commit, count);
    for (uint32_t i = 0; i < count; i++) log_entry_put(buffer, consensus_log_entry(log, first + i));
}

void codec_put_message(struct buffer *buffer, const struct raft_message *message,
                       const struct consensus_log *log) {
    const struct raft_append_entries_result *result = &message->append_entries_result;
    const struct raft_request_vote *request = &message->request_vote;
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    const struct raft_timeout_now *timeout = &message->timeout_now;
    wire_put_uint(buffer, message->type);
    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        put_append(buffer, &message->append_entries, log);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        PUT_NUMBERS(buffer, result->term, result->rejected, result->last_log_index);
        break;
    case RAFT_REQUEST_VOTE:
        PUT_NUMBERS(buffer, request->term, request->last_log_index, request->last_log_term,
                    request->disrupt_leader, request->pre_vote);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        PUT_NUMBERS(buffer, vote->term, vote->vote_granted, vote->pre_vote);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        wire_put_uint(buffer, message->install_snapshot.term);
        log_snapshot_put(buffer, &log->snapshot);
        break;
    default:
        PUT_NUMBERS(buffer, timeout->term, timeout->last_log_index, timeout->last_log_term);
    }
}

static uint64_t get_index(struct wire_reader *reader) {
    return wire_get_uint(reader, CONSENSUS_LOG_MAX_NUMBER);
}

static void get_append(struct wire_reader *reader, uint64_t term, struct raft_received *received) {
    struct raft_append_entries *append = &received->message.append_entries;
    append->term = term;
    append->prev_log_index = get_index(reader);
    append->prev_log_term = wire_get_uint(reader, term);
    append->leader_commit = get_index(reader);
    append->n_entries = (unsigned)wire_get_count(reader, CODEC_MAX_ENTRIES);
    /* Every log starts from a snapshot, so there is always a previous entry. */
    if (!append->prev_log_index || !append->prev_log_term) wire_fail(reader);
    for (unsigned i = 0; i < append->n_entries; i++) {
        uint64_t least = i ? received->entries[i - 1].term : append->prev_log_term;
        received->entries[i] = log_entry_get(reader, least, term);
    }
}

static void get_vote_request(struct wire_reader *reader, uint64_t term,
                             struct raft_request_vote *request) {
    request->version = VOTE_VERSION;
    request->term = term;
    request->last_log_index = get_index(reader);
    request->last_log_term = wire_get_uint(reader, term);
    request->disrupt_leader = wire_get_uint(reader, 1);
    request->pre_vote = wire_get_uint(reader, 1);
}

bool codec_get_message(struct wire_reader *reader, struct raft_received *received) {
    struct raft_message *message = &received->message;
    memset(message, 0, sizeof *message);
    received->snapshot = (struct log_snapshot){0};
    message->type = (uint8_t)wire_get_uint(reader, RAFT_TIMEOUT_NOW);
    uint64_t term = get_index(reader);
    switch (message->type) {
    case RAFT_APPEND_ENTRIES:
        get_append(reader, term, received);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        message->append_entries_result.term = term;
        message->append_entries_result.rejected = get_index(reader);
        message->append_entries_result.last_log_index = get_index(reader);
        break;
    case RAFT_REQUEST_VOTE:
        get_vote_request(reader, term, &message->request_vote);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        message->request_vote_result.version = VOTE_VERSION;
        message->request_vote_result.term = term;
        message->request_vote_result.vote_granted = wire_get_uint(reader, 1);
        message->request_vote_result.pre_vote = wire_get_uint(reader, 1);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        message->install_snapshot.term = term;
        received->snapshot = log_snapshot_get(reader);
        if (received->snapshot.term > term) return false;
        break;
    case RAFT_TIMEOUT_NOW:
        message->timeout_now.term = term;
        message->timeout_now.last_log_index = get_index(reader);
        message->timeout_now.last_log_term = wire_get_uint(reader, term);
        break;
    default:
        return false;
    }
    return term && wire_done(reader);
}

struct raft_configuration codec_configuration(const void *servers, size_t size) {
    struct servers decoded;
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
