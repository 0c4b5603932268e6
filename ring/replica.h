/* This node's replica of the cluster's state in one generation: Raft, the state machine, and all
 * that follows them. It is replaced whole when the cluster is founded, joined or re-formed. */
#pragma once

#include "ring/control/events.h"
#include "ring/control/leader.h"
#include "ring/control/recovery.h"
#include "ring/control/self_state.h"

/* What outlives a generation. The messenger's and the persistence's view is the replica's. */
struct replica_context {
    const struct local_node *node;
    const struct agent_host *host;
    struct messenger *messenger;
    struct persistence *persistence;
    const struct join_list *join_list;
};

/* It points into itself, so it must not move. */
struct replica {
    struct replica_context context;
    struct view view;
    struct leasing leasing;
    struct leader leader;
    struct command_outbox commands;
    struct recovery recovery;
    struct self_state self;
    struct logged_events events;
    bool has_news; /* something has happened that is worth a review before the next beat */
    bool disks_have_changed; /* some member's, since the voters were last chosen */
};

/* Takes over the log. */
void replica_start(struct replica *replica, const struct replica_context *context,
                   struct generation generation, struct consensus_log log);
void replica_free(struct replica *replica);

/* Takes any message that needs a cluster. */
void replica_receive(struct replica *replica, struct control_message *message);

void replica_excuse_pause(struct replica *replica);
void replica_follow_leader(struct replica *replica);

/* Only with a map: the leader's round, if this node leads, and what every member repeats or logs.
 */
void replica_review(struct replica *replica);
