/* One Raft node, fed by hand: what it holds back, and each fault of libraft that it guards against.
 */
#include "ring/raft/consensus.h"
#include "ring/raft/raft_codec.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { SELF = 2, FIRST = 2 /* the index of the first snapshot */ };

struct rig {
    struct consensus *node;
    uint64_t now_ms;
    uint32_t applied;
    struct raft_message sent[256];
    size_t sent_count;
    struct buffer changes[2];
};

static void note_sent(void *context, uint64_t to, const void *data, size_t size) {
    struct rig *rig = context;
    struct document document;
    struct raft_received received;
    assert_true(codec_get_message(document_open(&document, data, size), &received));
    document_close(&document);
    log_snapshot_free(&received.snapshot);
    received.message.server_id = to;
    assert_true(rig->sent_count < COUNT_OF(rig->sent));
    rig->sent[rig->sent_count++] = received.message;
}

static void apply(void *context, const void *command, size_t size) {
    (void)command, (void)size;
    ((struct rig *)context)->applied++;
}

static void put_state(void *context, struct buffer *buffer) {
    (void)context, (void)buffer;
}

static bool is_state(const void *data, size_t size) {
    (void)data;
    return size == 0;
}

static void restore(void *context, const void *data, size_t size) {
    (void)context, (void)data, (void)size;
}

static bool may_elect(void *context, struct log_position last) {
    (void)context, (void)last;
    return true;
}

static bool is_gone(void *context, uint64_t id) {
    (void)context, (void)id;
    return false;
}

static void save(struct rig *rig) {
    consensus_begin_save(rig->node, rig->now_ms);
    consensus_saved(rig->node, rig->now_ms);
}

/* Servers 1 to 5, of which these vote. */
static void put_servers(struct buffer *buffer, struct voter_set voters) {
    buffer_clear(buffer);
    servers_put(buffer, &(struct server_set){voters, 5, {1, 2, 3, 4, 5}});
}

static struct rig *start_with(void **state, struct voter_set voters, uint64_t snapshot_index) {
    struct rig *rig = *state = must_calloc(1, sizeof *rig);
    rig->now_ms = 1000;
    struct log_snapshot snapshot = {.index = snapshot_index, .term = 1, .servers_index = 1};
    put_servers(&snapshot.servers, voters);
    struct consensus_log log = {.term = 1};
    consensus_log_install(&log, snapshot);
    struct consensus_host host = {note_sent, apply,     put_state, is_state,
                                  restore,   may_elect, is_gone,   rig};
    rig->node = consensus_create(SELF, log, 7, &host, rig->now_ms);
    save(rig);
    return rig;
}

static struct rig *start(void **state) {
    return start_with(state, (struct voter_set){3, {1, 2, 3}}, FIRST);
}

static int stop(void **state) {
    struct rig *rig = *state;
    consensus_destroy(rig->node);
    buffer_free(&rig->changes[0]);
    buffer_free(&rig->changes[1]);
    free(rig);
    return 0;
}

/* Forgets what was sent before. Entries come from `log`. */
static void feed(struct rig *rig, uint64_t from, struct raft_message message,
                 const struct consensus_log *log) {
    struct buffer bytes = {0};
    struct document document;
    codec_put_message(&bytes, &message, log);
    rig->sent_count = 0;
    consensus_receive(rig->node, from,
                      document_open(&document, buffer_data(&bytes), buffer_size(&bytes)),
                      rig->now_ms);
    document_close(&document);
    buffer_free(&bytes);
}

static void feed_vote_request(struct rig *rig, uint64_t from, uint64_t term, uint64_t last_index,
                              bool pre_vote) {
    struct raft_message message = {.type = RAFT_REQUEST_VOTE};
    message.request_vote = (struct raft_request_vote){
        .term = term, .last_log_index = last_index, .last_log_term = 1, .pre_vote = pre_vote};
    feed(rig, from, message, NULL);
}

static void feed_vote(struct rig *rig, uint64_t from, uint64_t term, bool granted, bool pre_vote) {
    struct raft_message message = {.type = RAFT_REQUEST_VOTE_RESULT};
    message.request_vote_result = (struct raft_request_vote_result){
        .term = term, .vote_granted = granted, .pre_vote = pre_vote};
    feed(rig, from, message, NULL);
}

static void feed_result(struct rig *rig, uint64_t from, uint64_t term, uint64_t rejected,
                        uint64_t last_index) {
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES_RESULT};
    message.append_entries_result = (struct raft_append_entries_result){
        .term = term, .rejected = rejected, .last_log_index = last_index};
    feed(rig, from, message, NULL);
}

struct append {
    uint64_t term, previous, previous_term, commit;
    size_t count;
    struct log_entry entries[4];
};

static void feed_append(struct rig *rig, struct append append) {
    struct raft_message message = {.type = RAFT_APPEND_ENTRIES};
    message.append_entries = (struct raft_append_entries){.term = append.term,
                                                          .prev_log_index = append.previous,
                                                          .prev_log_term = append.previous_term,
                                                          .leader_commit = append.commit,
                                                          .n_entries = (unsigned)append.count};
    struct consensus_log log = {
        .offset = append.previous, .entries = append.entries, .count = (uint32_t)append.count};
    feed(rig, 1, message, &log);
}

static struct log_entry command(uint64_t term) {
    return (struct log_entry){term, ENTRY_COMMAND, "x", 1};
}

static struct log_entry change(struct buffer *buffer, struct voter_set voters) {
    put_servers(buffer, voters);
    return (struct log_entry){1, ENTRY_SERVERS, buffer_data(buffer), buffer_size(buffer)};
}

static const struct raft_message *last_sent(const struct rig *rig, int type) {
    assert_true(rig->sent_count > 0);
    const struct raft_message *message = &rig->sent[rig->sent_count - 1];
    assert_int_equal(message->type, type);
    return message;
}

static uint64_t acknowledged(const struct rig *rig) {
    const struct raft_message *message = last_sent(rig, RAFT_APPEND_ENTRIES_RESULT);
    assert_int_equal(message->append_entries_result.rejected, 0);
    return message->append_entries_result.last_log_index;
}

static void beat_after(struct rig *rig, uint64_t delay_ms) {
    rig->sent_count = 0;
    consensus_beat(rig->node, rig->now_ms += delay_ms);
}

/* Wins term 2, and saves the barrier at FIRST + 1. */
static void elect(struct rig *rig) {
    beat_after(rig, 2 * CONSENSUS_ELECTION_MS);
    feed_vote(rig, 1, 2, true, true);
    save(rig);
    feed_vote(rig, 1, 2, true, false);
    save(rig);
    assert_int_equal(consensus_leader(rig->node, rig->now_ms), SELF);
}

static void a_vote_is_sent_only_once_it_is_saved(void **state) {
    struct rig *rig = start(state);
    consensus_begin_save(rig->node, rig->now_ms);
    feed_vote_request(rig, 3, 2, FIRST, false);
    consensus_saved(rig->node, rig->now_ms); /* this one began before the vote */
    assert_int_equal(rig->sent_count, 0);
    assert_int_equal(consensus_read_log(rig->node)->voted_for, 3);
    save(rig);
    assert_true(last_sent(rig, RAFT_REQUEST_VOTE_RESULT)->request_vote_result.vote_granted);
}

static void a_slow_save_delays_acknowledgements_but_not_heartbeats_or_commits(void **state) {
    struct rig *rig = start(state);
    feed_append(rig, (struct append){1, FIRST, 1, FIRST, 1, {command(1)}});
    feed_append(rig, (struct append){.term = 1, FIRST + 1, 1, FIRST + 1});
    assert_int_equal(acknowledged(rig), FIRST);
    assert_int_equal(rig->applied, 1);
    save(rig);
    assert_int_equal(acknowledged(rig), FIRST + 1);
}

static void a_save_does_not_vouch_for_an_entry_that_was_replaced_meanwhile(void **state) {
    struct rig *rig = start(state);
    feed_append(rig, (struct append){.term = 2, FIRST, 1, FIRST});
    save(rig);
    feed_append(rig, (struct append){2, FIRST, 1, FIRST, 1, {command(1)}});
    consensus_begin_save(rig->node, rig->now_ms);
    feed_append(rig, (struct append){2, FIRST, 1, FIRST, 1, {command(2)}});
    consensus_saved(rig->node, rig->now_ms);
    feed_append(rig, (struct append){.term = 2, FIRST + 1, 2, FIRST});
    assert_int_equal(acknowledged(rig), FIRST);
}

static void a_sole_voter_starts_in_a_new_term(void **state) {
    struct rig *rig = start_with(state, (struct voter_set){1, {SELF}}, FIRST);
    assert_true(consensus_is_idle(rig->node));
    assert_true(consensus_read_log(rig->node)->term > 1);
}

static void a_leader_decides_nothing_until_its_own_entry_commits_and_then_says_so(void **state) {
    struct rig *rig = start(state);
    elect(rig);
    assert_false(consensus_is_idle(rig->node));
    for (uint64_t follower = 1; follower <= 3; follower += 2) {
        feed_result(rig, follower, 2, 0, FIRST + 1);
        assert_true(consensus_is_idle(rig->node));
        const struct raft_message *news = last_sent(rig, RAFT_APPEND_ENTRIES);
        assert_int_equal(news->server_id, follower);
        assert_int_equal(news->append_entries.leader_commit, FIRST + 1);
    }
}

static void the_last_other_voter_hears_of_its_demotion_only_once_that_is_saved(void **state) {
    struct rig *rig = start_with(state, (struct voter_set){2, {1, SELF}}, FIRST);
    elect(rig);
    feed_result(rig, 1, 2, 0, FIRST + 1);
    rig->sent_count = 0;
    consensus_change(rig->node, &(struct server_set){{1, {SELF}}, 5, {1, 2, 3, 4, 5}}, rig->now_ms);
    assert_int_equal(rig->sent_count, 0);
    save(rig);
    assert_int_equal(rig->sent[0].append_entries.n_entries, 1);
}

static void a_change_in_the_middle_of_a_batch_is_rolled_back(void **state) {
    struct rig *rig = start(state);
    struct log_entry four = change(&rig->changes[0], (struct voter_set){4, {1, 2, 3, 4}});
    feed_append(rig, (struct append){1, FIRST, 1, FIRST, 2, {command(1), four}});
    assert_int_equal(consensus_voters(rig->node).count, 4);
    feed_append(rig, (struct append){2, FIRST + 1, 1, FIRST, 1, {command(2)}});
    assert_int_equal(consensus_voters(rig->node).count, 3);
}

static void rolling_back_a_second_change_keeps_the_first(void **state) {
    struct rig *rig = start(state);
    struct log_entry four = change(&rig->changes[0], (struct voter_set){4, {1, 2, 3, 4}});
    struct log_entry five = change(&rig->changes[1], (struct voter_set){5, {1, 2, 3, 4, 5}});
    feed_append(rig, (struct append){1, FIRST, 1, FIRST, 2, {four, five}});
    feed_append(rig, (struct append){2, FIRST + 1, 1, FIRST, 1, {command(2)}});
    assert_int_equal(consensus_voters(rig->node).count, 4);
}

static void entries_from_before_the_snapshot_are_skipped(void **state) {
    struct rig *rig = start_with(state, (struct voter_set){3, {1, 2, 3}}, 10);
    feed_append(rig, (struct append){1, 8, 1, 11, 3, {command(1), command(1), command(1)}});
    save(rig);
    assert_int_equal(acknowledged(rig), 11);
    assert_int_equal(rig->applied, 1);
}

static void a_node_that_missed_its_promotion_votes_once_the_leader_is_silent(void **state) {
    struct rig *rig = start_with(state, (struct voter_set){3, {1, 3, 4}}, FIRST);
    feed_append(rig, (struct append){.term = 1, FIRST, 1, FIRST});
    feed_vote_request(rig, 3, 2, FIRST + 1, true);
    assert_false(last_sent(rig, RAFT_REQUEST_VOTE_RESULT)->request_vote_result.vote_granted);
    beat_after(rig, CONSENSUS_ELECTION_MS);
    feed_vote_request(rig, 3, 2, FIRST + 1, true);
    assert_true(last_sent(rig, RAFT_REQUEST_VOTE_RESULT)->request_vote_result.vote_granted);
    struct voter_set voters = consensus_voters(rig->node);
    assert_false(voter_set_includes(&voters, SELF));
}

static void stale_candidates_and_leaders_learn_the_term(void **state) {
    struct rig *rig = start(state);
    feed_append(rig, (struct append){.term = 9, FIRST, 1, FIRST});
    save(rig);
    feed_vote_request(rig, 3, 2, FIRST, true);
    assert_int_equal(last_sent(rig, RAFT_REQUEST_VOTE_RESULT)->request_vote_result.term, 9);
    feed_append(rig, (struct append){.term = 3, FIRST, 1, FIRST});
    assert_int_equal(acknowledged(rig), 0);
    assert_int_equal(rig->sent[0].append_entries_result.term, 9);
}

static void a_follower_ignores_votes(void **state) {
    struct rig *rig = start(state);
    feed_vote(rig, 3, 2, false, true);
    assert_int_equal(consensus_read_log(rig->node)->term, 1);
}

static void a_leader_steps_down_if_a_follower_refuses_what_it_acknowledged(void **state) {
    struct rig *rig = start(state);
    elect(rig);
    feed_result(rig, 3, 2, 0, FIRST + 1);
    for (int i = 0; i < 2; i++) { /* node 3 misses a beat, and is probed */
        beat_after(rig, CONSENSUS_BEAT_MS);
        feed_result(rig, 1, 2, 0, FIRST + 1);
    }
    feed_result(rig, 3, 2, FIRST + 1, 0);
    assert_int_equal(rig->sent_count, 0);
    assert_int_equal(consensus_leader(rig->node, rig->now_ms), 0);
    assert_int_equal(consensus_read_log(rig->node)->term, 3);
}

static void what_no_correct_leader_sends_changes_nothing(void **state) {
    struct rig *rig = start(state);
    feed_append(rig, (struct append){1, FIRST, 1, FIRST + 1, 1, {command(1)}});
    const struct append wrong[] = {
        {2, FIRST, 1, 0, 1, {command(2)}},     /* replaces a committed entry */
        {2, FIRST + 1, 2, 0, 1, {command(2)}}, /* denies one */
        {2, 0, 0, 0, 1, {command(2)}},
        {2, FIRST + 1, 1, 0, 1, {command(3)}},
        {2, FIRST + 1, 1, 0, 2, {command(2), command(1)}},
        {2, FIRST + 1, 1, 0, 1, {{2, ENTRY_SERVERS, "junk", 4}}},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        feed_append(rig, wrong[i]);
        assert_int_equal(consensus_log_last_index(consensus_read_log(rig->node)), FIRST + 1);
        assert_int_equal(consensus_log_term_of(consensus_read_log(rig->node), FIRST + 1), 1);
    }
}

static void the_log_stays_short(void **state) {
    struct rig *rig = start(state);
    for (uint64_t index = FIRST; index < FIRST + 500; index++) {
        feed_append(rig, (struct append){1, index, 1, index + 1, 1, {command(1)}});
        save(rig);
        assert_true(consensus_read_log(rig->node)->count <=
                    CONSENSUS_LOG_ENTRIES + CONSENSUS_TRAILING);
    }
    assert_int_equal(rig->applied, 500);
}

#define CASE(name) cmocka_unit_test_teardown(name, stop)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_vote_is_sent_only_once_it_is_saved),
        CASE(a_slow_save_delays_acknowledgements_but_not_heartbeats_or_commits),
        CASE(a_save_does_not_vouch_for_an_entry_that_was_replaced_meanwhile),
        CASE(a_sole_voter_starts_in_a_new_term),
        CASE(a_leader_decides_nothing_until_its_own_entry_commits_and_then_says_so),
        CASE(the_last_other_voter_hears_of_its_demotion_only_once_that_is_saved),
        CASE(a_change_in_the_middle_of_a_batch_is_rolled_back),
        CASE(rolling_back_a_second_change_keeps_the_first),
        CASE(entries_from_before_the_snapshot_are_skipped),
        CASE(a_node_that_missed_its_promotion_votes_once_the_leader_is_silent),
        CASE(stale_candidates_and_leaders_learn_the_term),
        CASE(a_follower_ignores_votes),
        CASE(a_leader_steps_down_if_a_follower_refuses_what_it_acknowledged),
        CASE(what_no_correct_leader_sends_changes_nothing),
        CASE(the_log_stays_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
