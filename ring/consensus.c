/* Each comment that starts with "Guard" names a fault of libraft 0.22 that the code beside it
 * avoids. The library's catch-up event hangs on a server that is up to date, so it is not used. */
#include "ring/consensus.h"

#include "ring/raft_codec.h"

#include <stdlib.h>

#if RAFT_VERSION_MAJOR != 0 || RAFT_VERSION_MINOR != 22
#error "libraft 0.22 is needed: other releases own memory differently"
#endif

enum {
    HEARTBEAT_MS = CONSENSUS_BEAT_MS / 2, /* so that a beat that comes early still sends one */
    SNAPSHOT_RETRY_MS = 1000,
    SLOWEST_SAVE_MS = 2000, /* that elections allow for */
    LOG_BYTES = 128 << 10,  /* a snapshot is also taken after this much */
    HELD_BYTES = 64 << 10,  /* further messages are dropped */
};

struct consensus {
    struct raft raft;
    struct journal journal;
    struct consensus_host host;
    uint64_t now_ms;
    uint64_t leader_heard_ms;
    uint64_t patient_until_ms; /* as a candidate */
    struct buffer scratch;

    /* The last applied change of servers, for the next snapshot. */
    struct buffer servers;
    uint64_t servers_index;

    bool unsaved;
    uint64_t promises, promises_saved; /* terms, votes and snapshots: made, and durable */
    struct buffer held;                /* messages, each with the promises that it waits for */
    struct {
        uint64_t promises, last_index, began_ms;
    } save; /* the one under way */
};

static bool is_leader(const struct consensus *c) {
    return c->raft.state == RAFT_LEADER;
}

static void promise(struct consensus *c) {
    c->promises++;
    c->unsaved = true;
}

static void send_message(struct consensus *c, struct raft_message message) {
    /* Guard: a pre-vote's refusal echoes the candidate's term, so it never learns a later one. */
    if (message.type == RAFT_REQUEST_VOTE_RESULT)
        message.request_vote_result.term =
            MAX_OF(message.request_vote_result.term, c->journal.term);
    buffer_clear(&c->scratch);
    codec_put_message(&c->scratch, &message, &c->journal);
    const char *data = buffer_data(&c->scratch);
    size_t size = buffer_size(&c->scratch);
    if (c->promises == c->promises_saved) {
        c->host.send(c->host.context, message.server_id, data, size);
    } else if (buffer_size(&c->held) < HELD_BYTES) {
        wire_put_uint(&c->held, c->promises);
        wire_put_uint(&c->held, message.server_id);
        wire_put_bytes(&c->held, data, size);
    }
}

static void release_held(struct consensus *c) {
    while (buffer_size(&c->held)) {
        struct wire_reader reader = wire_read(buffer_data(&c->held), buffer_size(&c->held));
        if (wire_get_uint(&reader, UINT64_MAX) > c->promises_saved) return;
        uint64_t to = wire_get_uint(&reader, UINT64_MAX);
        size_t size = 0;
        const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
        c->host.send(c->host.context, to, data, size);
        buffer_consume(&c->held, buffer_size(&c->held) - wire_left(&reader));
    }
}

/* Steps libraft and does all that it asks, except for a snapshot and commits. `offered` is the
 * event's entry, if it has one; any other that comes back is libraft's own barrier. */
static struct raft_update step(struct consensus *c, struct raft_event event,
                               const struct log_entry *offered) {
    struct raft_update update = {0};
    event.time = c->now_ms;
    CHECK(raft_step(&c->raft, &event, &update) == 0);
    struct journal *journal = &c->journal;
    if (journal->term != c->raft.current_term || journal->voted_for != c->raft.voted_for) {
        journal->term = c->raft.current_term;
        journal->voted_for = c->raft.voted_for;
        promise(c);
    }
    if (update.flags & (RAFT_UPDATE_ENTRIES)) {
        struct log_entry barrier = {.term = journal->term, .kind = ENTRY_BARRIER};
        journal_write(journal, update.entries.index, offered ? offered : &barrier);
        raft_free(update.entries.batch->batch);
        c->save.last_index = MIN_OF(c->save.last_index, update.entries.index - 1);
        c->unsaved = true;
    }
    for (unsigned i = 0; i < update.messages.n; i++) send_message(c, update.messages.batch[i]);
    return update;
}

static void step_servers_committed(struct consensus *c, uint64_t index) {
    if (c->raft.configuration_uncommitted_index != index) return;
    const struct log_entry *entry = journal_entry(&c->journal, index);
    struct raft_event event = {.type = RAFT_CONFIGURATION};
    event.configuration.index = index;
    event.configuration.conf = codec_configuration(entry->data, entry->size);
    step(c, event, NULL);
}

static struct raft_snapshot_metadata describe(const struct snapshot *snapshot) {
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

static void restore_snapshot(struct consensus *c) {
    const struct snapshot *snapshot = &c->journal.snapshot;
    note_servers(c, snapshot->servers_index, buffer_data(&snapshot->servers),
                 buffer_size(&snapshot->servers));
    c->host.restore(c->host.context, buffer_data(&snapshot->state), buffer_size(&snapshot->state));
}

static void apply_up_to(struct consensus *c, uint64_t committed) {
    while (c->journal.applied < committed) {
        uint64_t index = ++c->journal.applied;
        const struct log_entry *entry = journal_entry(&c->journal, index);
        if (entry->kind == ENTRY_COMMAND) c->host.apply(c->host.context, entry->data, entry->size);
        if (entry->kind != ENTRY_SERVERS) continue;
        note_servers(c, index, entry->data, entry->size);
        step_servers_committed(c, index);
    }
}

static void compact_if_due(struct consensus *c) {
    struct journal *journal = &c->journal;
    if (journal->applied > MIN_OF(c->raft.last_stored, c->raft.commit_index)) return;
    size_t bytes = 0;
    for (uint64_t index = journal->snapshot.index + 1; index <= journal->applied; index++)
        bytes += journal_entry(journal, index)->size;
    if (journal->applied - journal->snapshot.index < CONSENSUS_LOG_ENTRIES && bytes < LOG_BYTES)
        return;
    struct snapshot snapshot = {.index = journal->applied,
                                .term = journal_term_of(journal, journal->applied),
                                .servers_index = c->servers_index};
    buffer_append(&snapshot.servers, buffer_data(&c->servers), buffer_size(&c->servers));
    c->host.put_state(c->host.context, &snapshot.state);
    struct raft_event event = {.type = RAFT_SNAPSHOT};
    event.snapshot.metadata = describe(&snapshot);
    event.snapshot.trailing = CONSENSUS_TRAILING;
    step(c, event, NULL);
    journal_compact(journal, snapshot, CONSENSUS_TRAILING);
}

static uint64_t match_of(const struct consensus *c, uint64_t id) {
    raft_index match = 0;
    return raft_match_index(&c->raft, id, &match) == 0 ? match : 0;
}

/* An extra heartbeat: libraft would leave the news of a commit for the next regular one. */
static void push_commit(struct consensus *c, uint64_t id) {
    uint64_t match = match_of(c, id);
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES, .server_id = id};
    message.append_entries =
        (struct raft_append_entries){.term = c->journal.term,
                                     .prev_log_index = match,
                                     .prev_log_term = journal_term_of(&c->journal, match),
                                     .leader_commit = c->raft.commit_index};
    if (id != c->raft.id && message.append_entries.prev_log_term) send_message(c, message);
}

static void submit(struct consensus *c, enum entry_kind kind, const struct buffer *data) {
    struct log_entry entry = {c->journal.term, kind, buffer_data(data), buffer_size(data)};
    struct raft_entry submitted = codec_entry(&entry);
    struct raft_event event = {.type = RAFT_SUBMIT};
    event.submit.entries = &submitted;
    event.submit.n = 1;
    /* A follower that once missed a beat gets entries only with a heartbeat, so make one due. */
    raft_set_heartbeat_timeout(&c->raft, 0);
    step(c, event, &entry);
    raft_set_heartbeat_timeout(&c->raft, HEARTBEAT_MS);
}

/* Ends every event. */
static void follow_up(struct consensus *c) {
    struct journal *journal = &c->journal;
    /* Guard: logs diverge if servers change before an entry of this term has committed. */
    if (is_leader(c) && journal_term_of(journal, journal_last_index(journal)) != journal->term)
        submit(c, ENTRY_BARRIER, &(struct buffer){0});
    if (c->raft.commit_index <= journal->applied) return;
    for (unsigned i = 0; is_leader(c) && i < c->raft.configuration.n; i++)
        if (match_of(c, c->raft.configuration.servers[i].id) > journal->applied)
            push_commit(c, c->raft.configuration.servers[i].id);
    apply_up_to(c, c->raft.commit_index);
    compact_if_due(c);
}

static bool is_sole_voter(const struct journal *journal, uint64_t id) {
    struct servers servers = {0};
    const struct buffer *first = &journal->snapshot.servers;
    servers_decode(buffer_data(first), buffer_size(first), &servers);
    for (uint32_t i = 0; i < journal->count; i++)
        if (journal->entries[i].kind == ENTRY_SERVERS)
            servers_decode(journal->entries[i].data, journal->entries[i].size, &servers);
    return servers.voters.count == 1 && servers.voters.ids[0] == id;
}

static void start(struct consensus *c) {
    struct journal *journal = &c->journal;
    /* Guard: a sole voter leads again in its old term, in which it may have sent entries that it
     * had not saved. */
    if (is_sole_voter(journal, c->raft.id)) {
        journal->term++;
        journal->voted_for = c->raft.id;
    }
    struct raft_entry *entries = must_calloc(journal->count + 1, sizeof *entries);
    for (uint32_t i = 0; i < journal->count; i++) entries[i] = codec_entry(&journal->entries[i]);
    struct raft_event event = {.type = RAFT_START};
    event.start.term = journal->term;
    event.start.voted_for = journal->voted_for;
    event.start.start_index = journal->offset + 1;
    event.start.entries = entries;
    event.start.n_entries = journal->count;
    struct raft_snapshot_metadata metadata;
    if (journal->snapshot.index) {
        metadata = describe(&journal->snapshot);
        event.start.metadata = &metadata;
        restore_snapshot(c);
    }
    promise(c);
    step(c, event, NULL);
    for (uint32_t i = 0; i < event.start.n_entries; i++) raft_free(entries[i].batch);
    free(entries);
    uint64_t committed = journal->applied;
    journal->applied = journal->snapshot.index;
    apply_up_to(c, committed);
}

struct consensus *consensus_create(uint64_t id, struct journal journal, uint32_t seed,
                                   const struct consensus_host *host, uint64_t now_ms) {
    struct consensus *c = must_calloc(1, sizeof *c);
    c->journal = journal;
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
    follow_up(c);
    return c;
}

void consensus_destroy(struct consensus *c) {
    if (!c) return;
    raft_close(&c->raft, NULL);
    journal_free(&c->journal);
    buffer_free(&c->scratch);
    buffer_free(&c->servers);
    buffer_free(&c->held);
    free(c);
}

/* Guard: raft_timeout can stick in the past, so time is stepped on a fixed beat. */
void consensus_beat(struct consensus *c, uint64_t now_ms) {
    c->now_ms = now_ms;
    if (c->promises != c->promises_saved) return; /* nobody would hear the outcome */
    if (c->raft.state == RAFT_CANDIDATE && now_ms < c->patient_until_ms) return;
    step(c, (struct raft_event){.type = RAFT_TIMEOUT}, NULL);
    follow_up(c);
}

static struct raft_update step_message(struct consensus *c, struct raft_message *message,
                                       const struct log_entry *offered) {
    struct raft_event event = {.type = RAFT_RECEIVE};
    event.receive.message = message;
    return step(c, event, offered);
}

/* Whether a leader's message may be stepped. */
static bool accept_leader(struct consensus *c, const struct raft_message *message, uint64_t term) {
    if (term < c->journal.term) {
        /* Guard: libraft's own answer to a stale leader has an uninitialised index. */
        struct raft_message answer = {.type = RAFT_APPEND_ENTRIES_RESULT,
                                      .server_id = message->server_id};
        answer.append_entries_result.term = c->journal.term;
        send_message(c, answer);
        return false;
    }
    if (term == c->journal.term && is_leader(c)) return false;
    c->leader_heard_ms = c->now_ms;
    return true;
}

/* No correct leader does this, and libraft would stop. */
static bool contradicts_commit(const struct consensus *c, uint64_t index, uint64_t term) {
    uint64_t own = journal_term_of(&c->journal, index);
    return index <= c->journal.applied && own && own != term;
}

/* Steps the message with one entry, or none. Returns whether the next could follow it. */
static bool append_one(struct consensus *c, struct raft_message message,
                       const struct log_entry *entry) {
    struct raft_append_entries *append = &message.append_entries;
    uint64_t previous = append->prev_log_index;
    if (contradicts_commit(c, previous, append->prev_log_term)) return false;
    if (entry && contradicts_commit(c, previous + 1, entry->term)) return false;
    bool matches = journal_term_of(&c->journal, previous) == append->prev_log_term;
    /* Guard: a second change proves the first committed. Untold, a rollback would undo both. */
    uint64_t pending = c->raft.configuration_uncommitted_index;
    if (entry && entry->kind == ENTRY_SERVERS && matches && pending && pending <= previous)
        step_servers_committed(c, pending);
    struct raft_entry offered = entry ? codec_entry(entry) : (struct raft_entry){0};
    append->entries = &offered;
    append->n_entries = entry != NULL;
    step_message(c, &message, entry);
    apply_up_to(c, c->raft.commit_index);
    return matches;
}

static void receive_append(struct consensus *c, struct received *received) {
    struct raft_append_entries *append = &received->message.append_entries;
    if (!accept_leader(c, &received->message, append->term)) return;
    const struct log_entry *entry = received->entries;
    uint64_t left = append->n_entries;
    /* Guard: entries from before our snapshot would corrupt the compacted log. */
    const struct snapshot *snapshot = &c->journal.snapshot;
    if (append->prev_log_index < snapshot->index) {
        uint64_t skipped = MIN_OF(left, snapshot->index - append->prev_log_index);
        entry += skipped;
        left -= skipped;
        append->prev_log_index = snapshot->index;
        append->prev_log_term = snapshot->term;
        if (left && entry->term < snapshot->term) return;
    }
    uint64_t applied = c->journal.applied;
    if (!left) append_one(c, received->message, NULL);
    /* Guard: a change in the middle of a batch gets the wrong index, so entries go in singly. */
    for (; left && append_one(c, received->message, entry); left--, entry++) {
        append->prev_log_index++;
        append->prev_log_term = entry->term;
    }
    if (c->journal.applied != applied) compact_if_due(c);
}

static void receive_result(struct consensus *c, struct raft_message *message) {
    struct raft_append_entries_result *result = &message->append_entries_result;
    uint64_t match = match_of(c, message->server_id);
    /* Guard: a late refusal would move the next index below the match. */
    if (result->rejected && result->term == c->journal.term) {
        if (result->rejected <= match) return;
        result->last_log_index = MAX_OF(result->last_log_index, match);
    }
    step_message(c, message, NULL);
    /* A follower that answers after the commit has not been told of it. */
    bool is_late = match < c->journal.applied && c->raft.commit_index <= c->journal.applied;
    if (is_late && match_of(c, message->server_id) > match) push_commit(c, message->server_id);
}

/* Guard: a non-voter refuses to vote and never forgets a leader, so a promotion that has not
 * reached it would block elections for ever. Only a candidate that counts us as a voter asks. */
static void receive_vote_request(struct consensus *c, struct raft_message *message) {
    message->request_vote.candidate_id = message->server_id;
    if (!is_leader(c) && c->now_ms - c->leader_heard_ms >= CONSENSUS_ELECTION_MS)
        message->request_vote.disrupt_leader = true;
    struct raft_server *self = NULL;
    for (unsigned i = 0; i < c->raft.configuration.n; i++)
        if (c->raft.configuration.servers[i].id == c->raft.id)
            self = &c->raft.configuration.servers[i];
    int role = self ? self->role : RAFT_STANDBY;
    if (self) self->role = RAFT_VOTER;
    step_message(c, message, NULL);
    if (self) self->role = role;
}

static void receive_vote(struct consensus *c, struct raft_message *message) {
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    /* Guard: libraft reads a candidate's state even when it is none. */
    if (c->raft.state != RAFT_CANDIDATE) return;
    if (vote->vote_granted && vote->term > c->journal.term + 1) return;
    step_message(c, message, NULL);
}

static void receive_snapshot(struct consensus *c, struct received *received) {
    struct raft_install_snapshot *install = &received->message.install_snapshot;
    struct snapshot *snapshot = &received->snapshot;
    if (!c->host.is_state(buffer_data(&snapshot->state), buffer_size(&snapshot->state)) ||
        contradicts_commit(c, snapshot->index, snapshot->term) ||
        !accept_leader(c, &received->message, install->term))
        return;
    install->last_index = snapshot->index;
    install->last_term = snapshot->term;
    install->conf = describe(snapshot).configuration;
    install->conf_index = snapshot->servers_index;
    struct raft_update update = step_message(c, &received->message, NULL);
    if (!(update.flags & (RAFT_UPDATE_SNAPSHOT))) return;
    journal_install(&c->journal, *snapshot);
    *snapshot = (struct snapshot){0};
    restore_snapshot(c);
    /* libraft is told that it is saved, and its answer is held until that is true. */
    c->save.last_index = 0;
    promise(c);
    struct raft_event event = {.type = RAFT_PERSISTED_SNAPSHOT};
    event.persisted_snapshot.metadata = update.snapshot.metadata;
    event.persisted_snapshot.last = true;
    step(c, event, NULL);
}

static void dispatch(struct consensus *c, struct received *received) {
    switch (received->message.type) {
    case RAFT_APPEND_ENTRIES:
        receive_append(c, received);
        break;
    case RAFT_APPEND_ENTRIES_RESULT:
        receive_result(c, &received->message);
        break;
    case RAFT_REQUEST_VOTE:
        receive_vote_request(c, &received->message);
        break;
    case RAFT_REQUEST_VOTE_RESULT:
        receive_vote(c, &received->message);
        break;
    case RAFT_INSTALL_SNAPSHOT:
        receive_snapshot(c, received);
        break;
    default:
        step_message(c, &received->message, NULL);
    }
}

bool consensus_receive(struct consensus *c, uint64_t from, struct wire_reader *message,
                       uint64_t now_ms) {
    c->now_ms = now_ms;
    struct received received;
    bool is_valid = codec_get_message(message, &received) && from && from != c->raft.id;
    if (is_valid) {
        received.message.server_id = from;
        received.message.server_address = "";
        dispatch(c, &received);
        follow_up(c);
    }
    snapshot_free(&received.snapshot);
    return is_valid && received.message.type == RAFT_APPEND_ENTRIES_RESULT;
}

const struct journal *consensus_journal(const struct consensus *c) {
    return &c->journal;
}

bool consensus_needs_save(const struct consensus *c) {
    return c->unsaved;
}

void consensus_begin_save(struct consensus *c, uint64_t now_ms) {
    c->unsaved = false;
    c->save.promises = c->promises;
    c->save.last_index = journal_last_index(&c->journal);
    c->save.began_ms = now_ms;
}

/* An election starts only once its votes are saved. The voters' disks may be as slow as ours, and
 * rivals must end up further apart than a save takes. */
static void restart_election_timer(struct consensus *c, unsigned save_ms) {
    if (is_leader(c) || !c->journal.voted_for) return;
    c->raft.election_timer_start = c->now_ms;
    c->patient_until_ms = c->now_ms + CONSENSUS_ELECTION_MS +
                          raft_random(&c->raft.random, save_ms, (4 * save_ms) + 1);
}

void consensus_saved(struct consensus *c, uint64_t now_ms) {
    c->now_ms = now_ms;
    if (c->save.promises > c->promises_saved) {
        c->promises_saved = c->save.promises;
        restart_election_timer(c, (unsigned)MIN_OF(now_ms - c->save.began_ms, SLOWEST_SAVE_MS));
        release_held(c);
    }
    if (c->save.last_index > c->raft.last_stored) {
        struct raft_event event = {.type = RAFT_PERSISTED_ENTRIES};
        event.persisted_entries.index = c->save.last_index;
        step(c, event, NULL);
        follow_up(c);
        compact_if_due(c);
    }
}

uint64_t consensus_leader(const struct consensus *c, uint64_t now_ms) {
    if (is_leader(c)) return c->raft.id;
    bool is_recent = now_ms - c->leader_heard_ms < 2 * CONSENSUS_ELECTION_MS;
    return c->raft.state == RAFT_FOLLOWER && is_recent ? c->raft.follower_state.current_leader.id
                                                       : 0;
}

struct voters consensus_voters(const struct consensus *c) {
    struct voters voters = {0};
    for (unsigned i = 0; i < c->raft.configuration.n; i++)
        if (c->raft.configuration.servers[i].role == RAFT_VOTER)
            voters_toggle(&voters, c->raft.configuration.servers[i].id);
    return voters;
}

void consensus_servers(const struct consensus *c, struct servers *servers) {
    servers->voters = consensus_voters(c);
    servers->count = c->raft.configuration.n;
    for (unsigned i = 0; i < servers->count; i++)
        servers->ids[i] = c->raft.configuration.servers[i].id;
}

bool consensus_is_idle(const struct consensus *c) {
    return is_leader(c) && !raft_transferee(&c->raft) &&
           c->journal.applied == journal_last_index(&c->journal);
}

uint64_t consensus_lag(const struct consensus *c, uint64_t id) {
    if (id == c->raft.id) return 0;
    uint64_t match = match_of(c, id);
    return match ? journal_last_index(&c->journal) - match : UINT64_MAX;
}

void consensus_submit(struct consensus *c, const struct buffer *command, uint64_t now_ms) {
    CHECK(consensus_is_idle(c));
    c->now_ms = now_ms;
    submit(c, ENTRY_COMMAND, command);
}

void consensus_change(struct consensus *c, const struct servers *servers, uint64_t now_ms) {
    /* Guard: if a leader gives up its vote, a sole voter elects itself in the same term. */
    CHECK(consensus_is_idle(c) && voters_include(&servers->voters, c->raft.id));
    c->now_ms = now_ms;
    /* If only the other of two voters kept its own demotion, it could neither stand nor vote. */
    if (consensus_voters(c).count == 2 && servers->voters.count == 1) promise(c);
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
    step(c, event, NULL);
}
