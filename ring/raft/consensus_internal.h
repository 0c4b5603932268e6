/* What consensus.c and consensus_receive.c share. In both, each comment that starts with "Guard"
 * names a fault of libraft 0.22 that the code beside it avoids. */
#pragma once

#include "ring/raft/consensus.h"
#include "ring/raft/raft_codec.h"

#if RAFT_VERSION_MAJOR != 0 || RAFT_VERSION_MINOR != 22
#error "libraft 0.22 is needed: other releases own memory differently"
#endif

struct consensus {
    struct raft raft;
    struct consensus_log log;
    struct consensus_host host;
    uint64_t now_ms;
    uint64_t leader_heard_ms;
    uint64_t patient_until_ms; /* as a candidate */
    struct buffer scratch;

    /* The last applied change of servers, for the next snapshot. */
    struct buffer servers;
    uint64_t servers_index;

    bool has_diverged;
    bool unsaved;
    uint64_t promises, promises_saved; /* terms, votes and snapshots: made, and durable */
    struct buffer deferred;            /* messages, each with the promises that it waits for */
    struct {
        uint64_t promises, last_index, began_ms;
    } save; /* the one under way */
};

static inline bool consensus_leads(const struct consensus *c) {
    return c->raft.state == RAFT_LEADER;
}

/* Defers all messages from now on, until the log as it is now has been saved. */
void consensus_promise(struct consensus *c);
void consensus_send(struct consensus *c, struct raft_message message);

/* Steps libraft and does all that it asks, except for a snapshot and commits. `offered` is the
 * event's entry, if it has one; any other that comes back is libraft's own barrier. */
struct raft_update consensus_step(struct consensus *c, struct raft_event event,
                                  const struct log_entry *offered);

/* Whether this follower's leader has missed a heartbeat, and the host says that it is gone. */
bool consensus_has_lost_leader(const struct consensus *c);

/* Makes a leader a follower, in the next term. */
void consensus_step_down(struct consensus *c);

/* Ends every event. */
void consensus_follow_up(struct consensus *c);

/* Tells libraft that the change of servers at `index` has committed, if it waits for that one. */
void consensus_commit_servers(struct consensus *c, uint64_t index);
void consensus_apply_up_to(struct consensus *c, uint64_t committed);
void consensus_compact_if_due(struct consensus *c);

struct raft_snapshot_metadata consensus_describe(const struct log_snapshot *snapshot);

/* Gives the host the state in the log's snapshot. */
void consensus_restore(struct consensus *c);

/* The last index that a server has acknowledged to this leader, or 0. */
uint64_t consensus_match_of(const struct consensus *c, uint64_t id);

/* An extra heartbeat: libraft would leave the news of a commit for the next regular one. */
void consensus_push_commit(struct consensus *c, uint64_t id);
