/* How a node with no Raft state comes to be in a cluster: by joining one, or founding one.
 *
 * Founding is a two-phase commit. The new node with the lowest id invites the others, and each
 * saves a promise to that one attempt before it answers. With --expect promises, its own included,
 * the founder starts as the only voter, and the others join it like any newcomer. A promise holds
 * until the founder releases it or another node has taken the founder's name, so no node counts
 * towards two foundings at once. */
#pragma once

#include "ring/control/join_list.h"
#include "ring/control/messenger.h"
#include "ring/control/persistence.h"

/* A decision to leave the present generation, if any, for another. The agent carries it out. */
struct transition {
    enum {
        TRANSITION_NONE,
        TRANSITION_JOIN,  /* with no Raft state */
        TRANSITION_FOUND, /* as the only voter, and empty */
    } kind;
    struct generation generation;
};

/* To the generation after this node's, under that cluster id. */
struct transition transition_to_found(const struct view *view, uint64_t cluster_id);

/* Logs the decision too. */
struct transition transition_to_join(const struct view *view, struct generation generation);

/* Set the first three fields, and zero the rest. */
struct bootstrap {
    struct messenger *messenger;
    struct persistence *persistence;
    const struct join_list *join_list;

    uint64_t attempt; /* the cluster id that this node is collecting promises for, or 0 */
    uint64_t next_send_ms, next_log_ms;
};

static inline void bootstrap_end_attempt(struct bootstrap *bootstrap) {
    bootstrap->attempt = 0;
}

/* Returns whether a review is worth it now. */
bool bootstrap_receive(struct bootstrap *bootstrap, struct control_message *message);

/* Only while the state machine is uninitialized. */
struct transition bootstrap_review(struct bootstrap *bootstrap);

/* The first log of a generation that this node founds. It keeps the present settings, if any. */
struct consensus_log bootstrap_first_log(const struct view *view);
