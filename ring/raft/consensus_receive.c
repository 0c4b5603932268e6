/* The checks and guards that a message passes on its way into libraft. */
#include "ring/raft/consensus_internal.h"

static struct raft_update step_message(struct consensus *c, struct raft_message *message,
                                       const struct log_entry *offered) {
    struct raft_event event = {.type = RAFT_RECEIVE};
    event.receive.message = message;
    return consensus_step(c, event, offered);
}

/* Whether a leader's message may be stepped. */
static bool accept_leader(struct consensus *c, const struct raft_message *message, uint64_t term) {
    if (term < c->log.term) {
        /* Guard: libraft's own answer to a stale leader has an uninitialised index. */
        struct raft_message answer = {.type = RAFT_APPEND_ENTRIES_RESULT,
                                      .server_id = message->server_id};
        answer.append_entries_result.term = c->log.term;
        consensus_send(c, answer);
        return false;
    }
    if (term == c->log.term && consensus_leads(c)) return false;
    c->leader_heard_ms = c->now_ms;
    return true;
}

/* For an accepted leader's entry. One that does this has another history, and libraft would stop.
 */
static bool contradicts_commit(struct consensus *c, uint64_t index, uint64_t term) {
    uint64_t own = consensus_log_term_of(&c->log, index);
    bool contradicts = index <= c->log.applied && own && own != term;
    c->has_diverged |= contradicts;
    return contradicts;
}

/* Steps the message with one entry, or none. Returns whether the next could follow it. */
static bool append_one(struct consensus *c, struct raft_message message,
                       const struct log_entry *entry) {
    struct raft_append_entries *append = &message.append_entries;
    uint64_t previous = append->prev_log_index;
    if (contradicts_commit(c, previous, append->prev_log_term)) return false;
    if (entry && contradicts_commit(c, previous + 1, entry->term)) return false;
    bool matches = consensus_log_term_of(&c->log, previous) == append->prev_log_term;
    /* Guard: a second change proves the first committed. Untold, a rollback would undo both. */
    uint64_t pending = c->raft.configuration_uncommitted_index;
    if (entry && entry->kind == ENTRY_SERVERS && matches && pending && pending <= previous)
        consensus_commit_servers(c, pending);
    struct raft_entry offered = entry ? codec_entry(entry) : (struct raft_entry){0};
    append->entries = &offered;
    append->n_entries = entry != NULL;
    step_message(c, &message, entry);
    consensus_apply_up_to(c, c->raft.commit_index);
    return matches;
}

static void receive_append(struct consensus *c, struct raft_received *received) {
    struct raft_append_entries *append = &received->message.append_entries;
    if (!accept_leader(c, &received->message, append->term)) return;
    const struct log_entry *entry = received->entries;
    uint64_t left = append->n_entries;
    /* Guard: entries from before our snapshot would corrupt the compacted log. */
    const struct log_snapshot *snapshot = &c->log.snapshot;
    if (append->prev_log_index < snapshot->index) {
        uint64_t skipped = MIN_OF(left, snapshot->index - append->prev_log_index);
        entry += skipped;
        left -= skipped;
        append->prev_log_index = snapshot->index;
        append->prev_log_term = snapshot->term;
        if (left && entry->term < snapshot->term) return;
    }
    uint64_t applied = c->log.applied;
    if (!left) append_one(c, received->message, NULL);
    /* Guard: a change in the middle of a batch gets the wrong index, so entries go in singly. */
    for (; left && append_one(c, received->message, entry); left--, entry++) {
        append->prev_log_index++;
        append->prev_log_term = entry->term;
    }
    if (c->log.applied != applied) consensus_compact_if_due(c);
}

static void receive_result(struct consensus *c, struct raft_message *message) {
    struct raft_append_entries_result *result = &message->append_entries_result;
    uint64_t match = consensus_match_of(c, message->server_id);
    /* Guard: libraft cannot lower a match. A follower that refuses what it has acknowledged has
     * lost it, so the matches start afresh in a new term. A late refusal only costs that election.
     */
    if (result->rejected && result->term == c->log.term) {
        if (result->rejected <= match) {
            consensus_step_down(c);
            return;
        }
        result->last_log_index = MAX_OF(result->last_log_index, match);
    }
    step_message(c, message, NULL);
    /* A follower that answers after the commit has not been told of it. */
    bool is_late = match < c->log.applied && c->raft.commit_index <= c->log.applied;
    if (is_late && consensus_match_of(c, message->server_id) > match)
        consensus_push_commit(c, message->server_id);
}

/* Guard: a non-voter refuses to vote and never forgets a leader, so a promotion that has not
 * reached it would block elections for ever. So would a voter that was restored to before it had a
 * log. Only a candidate that counts us as a voter asks, so libraft is shown us as one. */
static void receive_vote_request(struct consensus *c, struct raft_message *message) {
    struct log_position last = {message->request_vote.last_log_term,
                                message->request_vote.last_log_index};
    if (!c->host.may_elect(c->host.context, last)) return;
    message->request_vote.candidate_id = message->server_id;
    if (consensus_has_lost_leader(c) ||
        (!consensus_leads(c) && c->now_ms - c->leader_heard_ms >= CONSENSUS_ELECTION_MS))
        message->request_vote.disrupt_leader = true;
    struct raft_server *self = NULL;
    for (unsigned i = 0; i < c->raft.configuration.n; i++)
        if (c->raft.configuration.servers[i].id == c->raft.id)
            self = &c->raft.configuration.servers[i];
    struct raft_configuration configuration = c->raft.configuration;
    struct raft_server stand_in = {.id = c->raft.id};
    if (!self) {
        self = &stand_in;
        c->raft.configuration = (struct raft_configuration){.servers = self, .n = 1};
    }
    int role = self->role;
    self->role = RAFT_VOTER;
    step_message(c, message, NULL);
    self->role = role;
    c->raft.configuration = configuration;
}

static void receive_vote(struct consensus *c, struct raft_message *message) {
    const struct raft_request_vote_result *vote = &message->request_vote_result;
    /* Guard: libraft reads a candidate's state even when it is none. */
    if (c->raft.state != RAFT_CANDIDATE) return;
    if (vote->vote_granted && vote->term > c->log.term + 1) return;
    step_message(c, message, NULL);
}

static void receive_snapshot(struct consensus *c, struct raft_received *received) {
    struct raft_install_snapshot *install = &received->message.install_snapshot;
    struct log_snapshot *snapshot = &received->snapshot;
    if (!c->host.is_state(buffer_data(&snapshot->state), buffer_size(&snapshot->state)) ||
        !accept_leader(c, &received->message, install->term) ||
        contradicts_commit(c, snapshot->index, snapshot->term))
        return;
    install->last_index = snapshot->index;
    install->last_term = snapshot->term;
    install->conf = consensus_describe(snapshot).configuration;
    install->conf_index = snapshot->servers_index;
    struct raft_update update = step_message(c, &received->message, NULL);
    if (!(update.flags & (RAFT_UPDATE_SNAPSHOT))) return;
    consensus_log_install(&c->log, *snapshot);
    *snapshot = (struct log_snapshot){0};
    consensus_restore(c);
    /* libraft is told that it is saved, and its answer is deferred until that is true. */
    c->save.last_index = 0;
    consensus_promise(c);
    struct raft_event event = {.type = RAFT_PERSISTED_SNAPSHOT};
    event.persisted_snapshot.metadata = update.snapshot.metadata;
    event.persisted_snapshot.last = true;
    consensus_step(c, event, NULL);
}

static void dispatch(struct consensus *c, struct raft_received *received) {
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

bool consensus_receive(struct consensus *c, uint64_t from, struct field message, uint64_t now_ms) {
    c->now_ms = now_ms;
    struct raft_received received;
    bool is_valid = codec_get_message(message, &received) && from && from != c->raft.id;
    if (is_valid) {
        received.message.server_id = from;
        received.message.server_address = "";
        dispatch(c, &received);
        consensus_follow_up(c);
    }
    log_snapshot_free(&received.snapshot);
    return is_valid && received.message.type == RAFT_APPEND_ENTRIES_RESULT;
}
