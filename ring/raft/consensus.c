/* Stepping libraft, and all that does not start from a message. Its catch-up event hangs on a
 * server that is up to date, so that is not used. */
#include "ring/raft/consensus_internal.h"

#include <stdlib.h>

enum {
    HEARTBEAT_MS = CONSENSUS_BEAT_MS / 2, /* so that a beat that comes early still sends one */
    TURN_MS = 2 * CONSENSUS_BEAT_MS, /* between the voters that stand for a leader that is gone */
    SNAPSHOT_RETRY_MS = 1000,
    SLOWEST_SAVE_MS = 2000,    /* that elections allow for */
    LOG_BYTES = 128 << 10,     /* a snapshot is also taken after this much */
    DEFERRED_BYTES = 64 << 10, /* further messages are dropped */
};

void consensus_promise(struct consensus *c) {
    c->promises++;
    c->unsaved = true;
}

void consensus_send(struct consensus *c, struct raft_message message) {
    /* Guard: a pre-vote's refusal echoes the candidate's term, so it never learns a later one. */
    if (message.type == RAFT_REQUEST_VOTE_RESULT)
        message.request_vote_result.term = MAX_OF(message.request_vote_result.term, c->log.term);
    buffer_clear(&c->scratch);
    codec_put_message(&c->scratch, &message, &c->log);
    const char *data = buffer_data(&c->scratch);
    size_t size = buffer_size(&c->scratch);
    if (c->promises == c->promises_saved) {
        c->host.send(c->host.context, message.server_id, data, size);
    } else if (buffer_size(&c->deferred) < DEFERRED_BYTES) {
        wire_put_uint(&c->deferred, c->promises);
        wire_put_uint(&c->deferred, message.server_id);
        wire_put_bytes(&c->deferred, data, size);
    }
}

static void send_deferred(struct consensus *c) {
    while (buffer_size(&c->deferred)) {
        struct wire_reader reader = wire_read(buffer_data(&c->deferred), buffer_size(&c->deferred));
        if (wire_get_uint(&reader, UINT64_MAX) > c->promises_saved) return;
        uint64_t to = wire_get_uint(&reader, UINT64_MAX);
        size_t size = 0;
        const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
        c->host.send(c->host.context, to, data, size);
        buffer_consume(&c->deferred, buffer_size(&c->deferred) - wire_left(&reader));
    }
}

struct raft_update consensus_step(struct consensus *c, struct raft_event event,
                                  const struct log_entry *offered) {
    struct raft_update update = {0};
    event.time = c->now_ms;
    CHECK(raft_step(&c->raft, &event, &update) == 0);
    struct consensus_log *log = &c->log;
    if (log->term != c->raft.current_term || log->voted_for != c->raft.voted_for) {
        log->term = c->raft.current_term;
        log->voted_for = c->raft.voted_for;
        consensus_promise(c);
    }
    if (update.flags & (RAFT_UPDATE_ENTRIES)) {
        struct log_entry barrier = {.term = log->term, .kind = ENTRY_BARRIER};
        consensus_log_write(log, update.entries.index, offered ? offered : &barrier);
        raft_free(update.entries.batch->batch);
        c->save.last_index = MIN_OF(c->save.last_index, update.entries.index - 1);
        c->unsaved = true;
    }
    for (unsigned i = 0; i < update.messages.n; i++) consensus_send(c, update.messages.batch[i]);
    return update;
}

void consensus_commit_servers(struct consensus *c, uint64_t index) {
    if (c->raft.configuration_uncommitted_index != index) return;
    const struct log_entry *entry = consensus_log_entry(&c->log, index);
    struct raft_event event = {.type = RAFT_CONFIGURATION};
    event.configuration.index = index;
    event.configuration.conf = codec_configuration(entry->data, entry->size);
    consensus_step(c, event, NULL);
}

struct raft_snapshot_metadata consensus_describe(const struct log_snapshot *snapshot) {
    const struct buffer *servers = &snapshot->servers;
    return (struct raft_snapshot_metadata){
        .index = snapshot->index,
        .term = snapshot->term,
        .configuration = codec_configuration(buffer_data(servers), buffer_size(servers)),
        .configuration_index = snapshot->servers_index};
}

static void note_servers(struct consensus *c, uint64_t index, const void *data, size_t size) {
    c->servers_index = index;
    buffer_clear(&c->servers);
    buffer_append(&c->servers, data, size);
}

void consensus_restore(struct consensus *c) {
    const struct log_snapshot *snapshot = &c->log.snapshot;
    note_servers(c, snapshot->servers_index, buffer_data(&snapshot->servers),
                 buffer_size(&snapshot->servers));
    c->host.restore(c->host.context, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
}

void consensus_apply_up_to(struct consensus *c, uint64_t committed) {
    while (c->log.applied < committed) {
        uint64_t index = ++c->log.applied;
        const struct log_entry *entry = consensus_log_entry(&c->log, index);
        if (entry->kind == ENTRY_COMMAND) c->host.apply(c->host.context, entry->data, entry->size);
        if (entry->kind != ENTRY_SERVERS) continue;
        note_servers(c, index, entry->data, entry->size);
        consensus_commit_servers(c, index);
    }
}

void consensus_compact_if_due(struct consensus *c) {
    struct consensus_log *log = &c->log;
    if (log->applied > MIN_OF(c->raft.last_stored, c->raft.commit_index)) return;
    size_t bytes = 0;
    for (uint64_t index = log->snapshot.index + 1; index <= log->applied; index++)
        bytes += consensus_log_entry(log, index)->size;
    if (log->applied - log->snapshot.index < CONSENSUS_LOG_ENTRIES && bytes < LOG_BYTES) return;
    struct log_snapshot snapshot = {.index = log->applied,
                                    .term = consensus_log_term_of(log, log->applied),
                                    .servers_index = c->servers_index};
    buffer_append(&snapshot.servers, buffer_data(&c->servers), buffer_size(&c->servers));
    c->host.put_state(c->host.context, &snapshot.state);
    struct raft_event event = {.type = RAFT_SNAPSHOT};
    event.snapshot.metadata = consensus_describe(&snapshot);
    event.snapshot.trailing = CONSENSUS_TRAILING;
    consensus_step(c, event, NULL);
    consensus_log_compact(log, snapshot, CONSENSUS_TRAILING);
}

uint64_t consensus_match_of(const struct consensus *c, uint64_t id) {
    raft_index match = 0;
    return raft_match_index(&c->raft, id, &match) == 0 ? match : 0;
}

void consensus_push_commit(struct consensus *c, uint64_t id) {
    uint64_t match = consensus_match_of(c, id);
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES, .server_id = id};
    message.append_entries =
        (struct raft_append_entries){.term = c->log.term,
                                     .prev_log_index = match,
                                     .prev_log_term = consensus_log_term_of(&c->log, match),
                                     .leader_commit = c->raft.commit_index};
    if (id != c->raft.id && message.append_entries.prev_log_term) consensus_send(c, message);
}

static void submit(struct consensus *c, enum entry_kind kind, const struct buffer *data) {
    struct log_entry entry = {c->log.term, kind, buffer_data(data), buffer_size(data)};
    struct raft_entry submitted = codec_entry(&entry);
    struct raft_event event = {.type = RAFT_SUBMIT};
    event.submit.entries = &submitted;
    event.submit.n = 1;
    /* A follower that once missed a beat gets entries only with a heartbeat, so make one due. */
    raft_set_heartbeat_timeout(&c->raft, 0);
    consensus_step(c, event, &entry);
    raft_set_heartbeat_timeout(&c->raft, HEARTBEAT_MS);
}

void consensus_follow_up(struct consensus *c) {
    struct consensus_log *log = &c->log;
    /* Guard: logs diverge if servers change before an entry of this term has committed. */
    if (consensus_leads(c) &&
        consensus_log_term_of(log, consensus_log_last_index(log)) != log->term)
        submit(c, ENTRY_BARRIER, &(struct buffer){0});
    if (c->raft.commit_index <= log->applied) return;
    for (unsigned i = 0; consensus_leads(c) && i < c->raft.configuration.n; i++)
        if (consensus_match_of(c, c->raft.configuration.servers[i].id) > log->applied)
            consensus_push_commit(c, c->raft.configuration.servers[i].id);
    consensus_apply_up_to(c, c->raft.commit_index);
    consensus_compact_if_due(c);
}

void consensus_step_down(struct consensus *c) {
    struct raft_message later = {
        .type = RAFT_APPEND_ENTRIES_RESULT, .server_id = c->raft.id, .server_address = ""};
    later.append_entries_result.term = c->log.term + 1;
    struct raft_event event = {.type = RAFT_RECEIVE};
    event.receive.message = &later;
    consensus_step(c, event, NULL);
}

static void start(struct consensus *c) {
    struct consensus_log *log = &c->log;
    struct raft_entry *entries = must_calloc(log->count + 1, sizeof *entries);
    for (uint32_t i = 0; i < log->count; i++) entries[i] = codec_entry(&log->entries[i]);
    struct raft_event event = {.type = RAFT_START};
    event.start.term = log->term;
    event.start.voted_for = log->voted_for;
    event.start.start_index = log->offset + 1;
    event.start.entries = entries;
    event.start.n_entries = log->count;
    struct raft_snapshot_metadata metadata;
    if (log->snapshot.index) {
        metadata = consensus_describe(&log->snapshot);
        event.start.metadata = &metadata;
        consensus_restore(c);
    }
    consensus_promise(c);
    consensus_step(c, event, NULL);
    for (uint32_t i = 0; i < event.start.n_entries; i++) raft_free(entries[i].batch);
    free(entries);
    /* Guard: a sole voter leads at once, and in its old term, in which it may have sent entries
     * that it had not saved. */
    if (consensus_leads(c)) consensus_step_down(c);
    buffer_clear(&c->deferred);
    uint64_t committed = log->applied;
    log->applied = log->snapshot.index;
    consensus_apply_up_to(c, committed);
}

/* Guard: libraft elects a sole voter without raising the term. */
static void lead_if_sole_voter(struct consensus *c) {
    struct voter_set voters = consensus_voters(c);
    if (consensus_leads(c) || voters.count != 1 || voters.ids[0] != c->raft.id) return;
    c->raft.current_term++;
    c->raft.voted_for = c->raft.id;
    c->raft.follower_state.randomized_election_timeout = 0;
    consensus_step(c, (struct raft_event){.type = RAFT_TIMEOUT}, NULL);
}

struct consensus *consensus_create(uint64_t id, struct consensus_log log, uint32_t seed,
                                   const struct consensus_host *host, uint64_t now_ms) {
    struct consensus *c = must_calloc(1, sizeof *c);
    c->log = log;
    c->host = *host;
    c->now_ms = now_ms;
    CHECK(raft_init(&c->raft, NULL, NULL, id, "") == 0);
    c->raft.tracer = NULL; /* the default one formats every line, into a static buffer */
    raft_seed(&c->raft, seed);
    raft_set_election_timeout(&c->raft, CONSENSUS_ELECTION_MS);
    raft_set_heartbeat_timeout(&c->raft, HEARTBEAT_MS);
    raft_set_install_snapshot_timeout(&c->raft, SNAPSHOT_RETRY_MS);
    raft_set_max_inflight_entries(&c->raft, CODEC_MAX_ENTRIES);
    raft_set_pre_vote(&c->raft, true);
#if RAFT_VERSION_RELEASE == 0
    raft_set_snapshot_trailing(&c->raft, CONSENSUS_TRAILING); /* Guard: the event's is ignored. */
#endif
    start(c);
    if (host->may_elect(host->context, consensus_log_last(&c->log))) lead_if_sole_voter(c);
    consensus_follow_up(c);
    return c;
}

void consensus_destroy(struct consensus *c) {
    if (!c) return;
    raft_close(&c->raft, NULL);
    consensus_log_free(&c->log);
    buffer_free(&c->scratch);
    buffer_free(&c->servers);
    buffer_free(&c->deferred);
    free(c);
}

bool consensus_has_lost_leader(const struct consensus *c) {
    uint64_t leader = c->raft.state == RAFT_FOLLOWER ? c->raft.follower_state.current_leader.id : 0;
    return leader && c->now_ms >= c->leader_heard_ms + CONSENSUS_MISSED_MS &&
           c->host.is_gone(c->host.context, leader);
}

/* All voters learn of the loss at once, so they take turns by id, or they would split the vote. */
static void stand_if_leader_is_lost(struct consensus *c) {
    if (!consensus_has_lost_leader(c)) return;
    struct voter_set voters = consensus_voters(c);
    uint64_t turn_ms = c->leader_heard_ms + CONSENSUS_MISSED_MS;
    for (uint32_t i = 0; i < voters.count && voters.ids[i] < c->raft.id; i++)
        if (!c->host.is_gone(c->host.context, voters.ids[i])) turn_ms += TURN_MS;
    if (c->now_ms >= turn_ms && voter_set_includes(&voters, c->raft.id))
        c->raft.follower_state.randomized_election_timeout = 0;
}

/* Guard: raft_timeout can stick in the past, so time is stepped on a fixed beat. */
void consensus_beat(struct consensus *c, uint64_t now_ms) {
    c->now_ms = now_ms;
    if (c->promises != c->promises_saved) return; /* nobody would hear the outcome */
    if (c->raft.state == RAFT_CANDIDATE && now_ms < c->patient_until_ms) return;
    if (!consensus_leads(c) && !c->host.may_elect(c->host.context, consensus_log_last(&c->log))) {
        c->raft.election_timer_start = now_ms; /* or all would stand at the same moment */
        return;
    }
    lead_if_sole_voter(c);
    stand_if_leader_is_lost(c);
    consensus_step(c, (struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    consensus_follow_up(c);
}

const struct consensus_log *consensus_read_log(const struct consensus *c) {
    return &c->log;
}

bool consensus_needs_save(const struct consensus *c) {
    return c->unsaved;
}

bool consensus_needs_acknowledgement(const struct consensus *c) {
    return c->promises != c->promises_saved ||
           consensus_log_last_index(&c->log) > c->raft.last_stored;
}

void consensus_begin_save(struct consensus *c, uint64_t now_ms) {
    c->unsaved = false;
    c->save.promises = c->promises;
    c->save.last_index = consensus_log_last_index(&c->log);
    c->save.began_ms = now_ms;
}

/* An election starts only once its votes are saved. The voters' disks may be as slow as ours, and
 * rivals must end up further apart than a save takes. */
static void restart_election_timer(struct consensus *c, unsigned save_ms) {
    if (consensus_leads(c) || !c->log.voted_for) return;
    c->raft.election_timer_start = c->now_ms;
    c->patient_until_ms = c->now_ms + CONSENSUS_ELECTION_MS +
                          raft_random(&c->raft.random, save_ms, (4 * save_ms) + 1);
}

void consensus_saved(struct consensus *c, uint64_t now_ms) {
    c->now_ms = now_ms;
    if (c->save.promises > c->promises_saved) {
        c->promises_saved = c->save.promises;
        restart_election_timer(c, (unsigned)MIN_OF(now_ms - c->save.began_ms, SLOWEST_SAVE_MS));
        send_deferred(c);
    }
    if (c->save.last_index > c->raft.last_stored) {
        struct raft_event event = {.type = RAFT_PERSISTED_ENTRIES};
        event.persisted_entries.index = c->save.last_index;
        consensus_step(c, event, NULL);
        consensus_follow_up(c);
        consensus_compact_if_due(c);
    }
}

uint64_t consensus_leader(const struct consensus *c, uint64_t now_ms) {
    if (consensus_leads(c)) return c->raft.id;
    bool is_recent = now_ms - c->leader_heard_ms < 2 * CONSENSUS_ELECTION_MS;
    return c->raft.state == RAFT_FOLLOWER && is_recent ? c->raft.follower_state.current_leader.id
                                                       : 0;
}

bool consensus_has_diverged(const struct consensus *c) {
    return c->has_diverged;
}

struct voter_set consensus_voters(const struct consensus *c) {
    struct voter_set voters = {0};
    for (unsigned i = 0; i < c->raft.configuration.n; i++)
        if (c->raft.configuration.servers[i].role == RAFT_VOTER)
            voter_set_toggle(&voters, c->raft.configuration.servers[i].id);
    return voters;
}

void consensus_servers(const struct consensus *c, struct server_set *servers) {
    servers->voters = consensus_voters(c);
    servers->count = c->raft.configuration.n;
    for (unsigned i = 0; i < servers->count; i++)
        servers->ids[i] = c->raft.configuration.servers[i].id;
}

bool consensus_is_idle(const struct consensus *c) {
    return consensus_leads(c) && !raft_transferee(&c->raft) &&
           c->log.applied == consensus_log_last_index(&c->log);
}

uint64_t consensus_lag(const struct consensus *c, uint64_t id) {
    if (id == c->raft.id) return 0;
    uint64_t match = consensus_match_of(c, id);
    return match ? consensus_log_last_index(&c->log) - match : UINT64_MAX;
}

void consensus_submit(struct consensus *c, const struct buffer *command, uint64_t now_ms) {
    CHECK(consensus_is_idle(c));
    c->now_ms = now_ms;
    submit(c, ENTRY_COMMAND, command);
}

void consensus_change(struct consensus *c, const struct server_set *servers, uint64_t now_ms) {
    /* Guard: if a leader gives up its vote, a sole voter elects itself in the same term. */
    CHECK(consensus_is_idle(c) && voter_set_includes(&servers->voters, c->raft.id));
    c->now_ms = now_ms;
    /* If only the other of two voters kept its own demotion, it could neither stand nor vote. */
    if (consensus_voters(c).count == 2 && servers->voters.count == 1) consensus_promise(c);
    struct buffer encoded = {0};
    servers_put(&encoded, servers);
    submit(c, ENTRY_SERVERS, &encoded);
    buffer_free(&encoded);
}

void consensus_transfer(struct consensus *c, uint64_t to, uint64_t now_ms) {
    CHECK(consensus_is_idle(c));
    c->now_ms = now_ms;
    struct raft_event event = {.type = RAFT_TRANSFER};
    event.transfer.server_id = to;
    consensus_step(c, event, NULL);
}
