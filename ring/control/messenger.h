/* The envelope of control messages. It keeps out those of other clusters, generations and
 * histories. Any message may be lost. */
#pragma once

#include "ring/control/transport.h"
#include "ring/control/view.h"

/* These are wire numbers. A message of any other kind is dropped. */
enum control_kind {
    CONTROL_ASK = 1,              /* holder to voter: its epoch, its clock, its memory */
    CONTROL_GRANT = 2,            /* back: the voter's epoch, the holder's boot id and clock */
    CONTROL_MIN_LEASED_EPOCH = 3, /* voter to leader */
    CONTROL_RAFT = 4,             /* see raft_codec.c */
    CONTROL_REPORT = 5,           /* node to leader: its epoch, finished fills, stalled streams */
    CONTROL_NO_LEASE = 6,         /* node to leader: it cannot get one */
    CONTROL_COMMAND = 7,          /* node to leader: an operator's */
    CONTROL_INVITE = 8,           /* founder to new node: a cluster id */
    CONTROL_PROMISE = 9,          /* back, once it is saved */
    CONTROL_RELEASE = 10,         /* founder to new node: that id will never be founded */
    CONTROL_LAST = CONTROL_RELEASE,
};

/* These go as packets, so that they never queue behind a snapshot. */
static inline bool control_is_for_leases(enum control_kind kind) {
    return kind == CONTROL_ASK || kind == CONTROL_GRANT || kind == CONTROL_MIN_LEASED_EPOCH;
}

/* These pass between nodes that are in no cluster yet. */
static inline bool control_is_for_bootstrap(enum control_kind kind) {
    return kind == CONTROL_INVITE || kind == CONTROL_PROMISE || kind == CONTROL_RELEASE;
}

/* A message is one map. Keys below this are the envelope's, and the others each kind's own. A kind
 * with only one field uses this very key. */
enum { CONTROL_BODY = 16 };

/* Set the first two fields, and zero the rest. */
struct messenger {
    const struct view *view;
    struct transport *transport;

    struct buffer message;
    struct map_writer fields;
    enum control_kind kind;
    uint64_t to;
    struct buffer to_self; /* messages to this node, each as a byte string */
};

struct control_message {
    enum control_kind kind;
    struct peer *from;
    struct field fields;
};

void messenger_free(struct messenger *messenger);

/* Write a message's fields between these two. Sending to an unknown node does nothing. */
struct map_writer *messenger_begin(struct messenger *messenger, enum control_kind kind,
                                   uint64_t to);
void messenger_send(struct messenger *messenger);

/* Sends a message of one field. */
void messenger_send_number(struct messenger *messenger, enum control_kind kind, uint64_t to,
                           uint64_t number);

/* Whether the map, which may hold anything, is a message for this node to act on. */
bool messenger_open(const struct messenger *messenger, struct field map,
                    struct control_message *message);
