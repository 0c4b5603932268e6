/* This node's copy of the cluster's state in one generation: Raft, the state machine, and all
 * that follows them. It is replaced whole when the cluster is founded, joined or re-formed. */
#pragma once

#include "ring/control/events.h"
#include "ring/control/leader.h"
#include "ring/control/recovery.h"
#include "ring/control/self_state.h"

/* What outlives a generation. The messenger's and the persistence's view is the state's. */
struct generation_context {
    const struct local_node *node;
    const struct agent_host *host;
    struct messenger *messenger;
    struct persistence *persistence;
    const struct join_list *join_list;
};

/* It points into itself, so it must not move. */
struct generation_state {
    struct generation_context context;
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
void generation_state_start(struct generation_state *state,
                            const struct generation_context *context, struct generation generation,
                            struct consensus_log log);
void generation_state_free(struct generation_state *state);

/* Takes any message that needs a cluster. */
void generation_state_receive(struct generation_state *state, struct control_message *message);

void generation_state_excuse_pause(struct generation_state *state);
void generation_state_follow_leader(struct generation_state *state);

/* Only with a map: the leader's round, if this node leads, and what every member repeats or logs.
 */
void generation_state_review(struct generation_state *state);
