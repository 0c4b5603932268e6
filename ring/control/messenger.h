/* The envelope of control messages. It keeps out those of other clusters, generations and
 * histories. Any message may be lost. */
#pragma once

#include "ring/control/transport.h"
#include "ring/control/view.h"

enum control_kind {
    /* These go as packets, so that they never queue behind a snapshot. */
    CONTROL_ASK,              /* holder to voter: its epoch, its clock */
    CONTROL_GRANT,            /* back: the voter's epoch, the holder's boot id and clock */
    CONTROL_MIN_LEASED_EPOCH, /* voter to leader */

    CONTROL_RAFT,     /* see raft_codec.c */
    CONTROL_REPORT,   /* node to leader: its epoch, finished fills, stalled streams */
    CONTROL_NO_LEASE, /* node to leader: it cannot get one */
    CONTROL_COMMAND,  /* node to leader: an operator's */

    /* These pass between nodes that are in no cluster yet. Each carries a cluster id. */
    CONTROL_INVITE,  /* founder to new node */
    CONTROL_PROMISE, /* back, once it is saved */
    CONTROL_RELEASE, /* founder to new node: that id will never be founded */
};

/* Set the first two fields, and zero the rest. */
struct messenger {
    const struct view *view;
    struct transport *transport;

    struct buffer message;
    enum control_kind kind;
    uint64_t to;
    struct buffer to_self; /* messages to this node, each as a byte string */
};

struct control_message {
    enum control_kind kind;
    struct peer *from;
    struct wire_reader fields;
};

void messenger_free(struct messenger *messenger);

/* Write a message's fields between these two. Sending to an unknown node does nothing. */
struct buffer *messenger_begin(struct messenger *messenger, enum control_kind kind, uint64_t to);
void messenger_send(struct messenger *messenger);

/* Sends a message of one field. */
void messenger_send_number(struct messenger *messenger, enum control_kind kind, uint64_t to,
                           uint64_t number);

/* Whether the bytes, which may hold anything, are a message for this node to act on. */
bool messenger_open(const struct messenger *messenger, const void *data, size_t size,
                    struct control_message *message);
