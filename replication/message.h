/* What nodes say on a data link. Each message is its kind and then its fields, as MessagePack. */
#pragma once

#include "base/wire.h"
#include "replication/job.h"
#include "replication/peer_clock.h"
#include "store/store.h"

enum { MESSAGE_VERSION = 3 };

enum message_kind {
    /* These name a key, in `key` or as the first field of `request` or `record`. */
    MESSAGE_REQUEST,      /* a client's; both ends number them from 0 */
    MESSAGE_RECORD,       /* stream: one key's change */
    MESSAGE_TOUCH_NOTICE, /* the sender served this key */
    MESSAGE_WANT,         /* to the primary: send this key whole */
    MESSAGE_DOUBT,        /* to the primary, in answer to an open: resend this key */

    MESSAGE_OPEN,    /* stream: take this vnode's records from this link, and from no other */
    MESSAGE_FLUSH,   /* stream: the vnode's flush state */
    MESSAGE_SETTLED, /* from the primary: every copy has all so far, so forget the doubts */
    MESSAGE_RELAY,   /* from the primary, after a record: the result for the write's origin */
    MESSAGE_RELAYED, /* from the backup to that origin */
    MESSAGE_OPENED,  /* to the primary, after the doubts: this copy's flush state */
    MESSAGE_ACK,     /* the next `count` stream messages were applied */
    MESSAGE_REFUSE,  /* the next stream message was not */
    MESSAGE_REPLY,   /* to a request */
    MESSAGE_PING,    /* asks for an ack, even of nothing */
    MESSAGE_CLOCK,   /* second, from each end, and before any duration; see peer_clock.h */
    MESSAGE_HELLO,   /* first, from each end */
    MESSAGE_KIND_COUNT,
};

struct hello {
    uint64_t cluster_id, from_boot_id, to_boot_id;
    uint32_t number;
};

struct opening {
    uint64_t next_token;
    uint32_t primary_term, replica_epoch;
    bool fill;  /* start empty */
    bool paced; /* the primary has clients, whom the fill must not hold up */
};

struct flush_state {
    uint64_t due_in_ms; /* of a delayed flush; 0: none */
    uint32_t count;     /* of flushes done */
};

/* What travels with a request. */
struct terms {
    uint32_t ticket;     /* of a write; see relay.h */
    uint32_t waited_ms;  /* how much of the lifetime that a write gives has passed */
    uint32_t left_ms;    /* until the sender gives a write up */
    uint32_t room_bytes; /* for the value that a write returns */
    bool as_write;       /* a read that must go to the primary */
    bool is_large;       /* a write that needs large ones' credit, or a read with room set aside */
    bool is_frugal;      /* the sender is short of memory for the values that its reads return */
};

struct reply {
    uint64_t id;
    struct result result;
    uint8_t outcome;
};

/* A relay names the origin, and its boot. Once relayed, it names the primary. */
struct relay_route {
    uint64_t boot_id;
    uint32_t ticket; /* of the origin's link to the primary */
    uint16_t member;
};

struct relay {
    struct relay_route route;
    struct reply reply;
};

/* A decoded message points into the bytes that it came from. */
struct message {
    union {
        struct key key;
        struct request request;
        struct record record;
        struct opening opening;
        struct flush_state flush;
        struct reply reply;
        struct relay relay;
        struct hello hello;
        struct clock_reading clock;
    };
    uint32_t count; /* ack; for a record, how many earlier doubts still stand */
    struct terms terms;
    uint16_t vnode; /* if the kind has one */
    uint8_t kind;
    bool starts_frame;
};

static inline bool message_has_key(const struct message *message) {
    return message->kind <= MESSAGE_DOUBT;
}

static inline bool message_has_vnode(const struct message *message) {
    return message->kind <= MESSAGE_OPENED;
}

/* The limits on what a peer may send. */
struct message_limits {
    uint32_t vnodes, max_value_bytes;
};

/* Decodes the next message, or leaves the reader failed. A key's hash is left unset. */
void message_read(struct wire_reader *reader, struct message_limits limits,
                  struct message *message);

/* Each queues one message on the link; those with a result give its size in bytes. */
size_t message_send_request(struct link *link, const struct request *request,
                            const struct terms *terms);
size_t message_send_record(struct link *link, const struct record *record, uint32_t keep);
void message_send_key(struct link *link, enum message_kind kind, const struct key *key);
size_t message_send_open(struct link *link, uint16_t vnode, struct opening opening);
size_t message_send_flush(struct link *link, enum message_kind kind, uint16_t vnode,
                          struct flush_state flush);
void message_send_reply(struct link *link, uint64_t id, enum job_outcome outcome,
                        const struct result *result);
void message_send_relay(struct link *link, enum message_kind kind, uint16_t vnode,
                        struct relay_route route, uint64_t id, const struct result *result);
void message_send_count(struct link *link, enum message_kind kind, uint32_t count);
void message_send_clock(struct link *link);
void message_send_ping(struct link *link);
void message_send_settled(struct link *link, uint16_t vnode);
void message_send_hello(struct link *link, struct hello hello);
