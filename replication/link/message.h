/* What nodes say on a data link.
 *
 *     kind (1 byte) | size of the head (2 bytes, little-endian) | head | value, if any
 *
 * The head is a run of MessagePack fields in a fixed order. The kind's top bit says that a value
 * follows, as a MessagePack byte string. A later release may add kinds, flags, and fields at the
 * end of a head: a reader skips them. What it must understand needs a feature; see settings.h. */
#pragma once

#include "base/wire.h"
#include "replication/core/job.h"
#include "replication/link/frame_writer.h"
#include "replication/link/peer_clock.h"

/* These are wire numbers. A stream message is acknowledged, by count. */
enum message_kind {
    MESSAGE_UNKNOWN = 0, /* of a later release; never sent */

    MESSAGE_REQUEST = 1,        /* a client's; both ends number them from 0 */
    MESSAGE_RECORD = 2,         /* stream: one key's change */
    MESSAGE_TOUCH_NOTICE = 3,   /* the sender served this key */
    MESSAGE_RESEND_REQUEST = 4, /* to the primary: send this key whole */
    MESSAGE_DIRTY_KEY = 5,      /* to the primary, in answer to an open: resend this key */
    MESSAGE_DECLINED = 6,       /* to the primary: there was no room for this key's record */

    MESSAGE_OPEN = 7,      /* stream: see enum open_mode */
    MESSAGE_FLUSH = 8,     /* stream: the vnode's flush state */
    MESSAGE_COMMITTED = 9, /* from the primary: every copy has all so far */
    MESSAGE_IN_SYNC = 10,  /* from the primary: the copies that "every copy" means from now on */
    MESSAGE_TAIL_REQUEST = 11, /* from the primary, after a record: the result for its origin */
    MESSAGE_TAIL_REPLY = 12,   /* from the backup to that origin */
    MESSAGE_OPENED = 13,       /* to the primary, after the dirty keys */

    MESSAGE_ACK = 14,    /* the next `count` stream messages were applied */
    MESSAGE_REFUSE = 15, /* the next `count` were not */
    MESSAGE_REPLY = 16,  /* to a request */
    MESSAGE_PING = 17,   /* asks for an ack, even of nothing */
    MESSAGE_CLOCK = 18,  /* first, from each end, and before any duration; see peer_clock.h */
    MESSAGE_ROOM = 19,   /* `count` has the sender's room_flags, which have changed */

    MESSAGE_AWAY_COPY = 20,  /* at the end of a fill: a copy that could catch up from the primary */
    MESSAGE_MISSED_KEY = 21, /* after those: a key that they have missed */
    MESSAGE_NOTES = 22,      /* from the primary: see copies/import.h */
    MESSAGE_LAST = MESSAGE_NOTES,
};

/* These are wire numbers. */
enum room_flag {
    ROOM_IS_GONE = 1,   /* the sender never evicts, so writes that need more memory must fail */
    ROOM_IS_COMING = 2, /* it is making room by packing items, so fills should wait */
};

/* These are wire numbers. All but the probe make the link the vnode's only source. */
enum open_mode {
    OPEN_RESYNC = 0,   /* tell your dirty keys */
    OPEN_FILL = 1,     /* start empty */
    OPEN_PROBE = 2,    /* say whether you have kept an earlier copy, and tell its dirty keys */
    OPEN_CATCH_UP = 3, /* start with that copy's items */
    OPEN_LAST = OPEN_CATCH_UP,
};

struct opening {
    enum open_mode mode;
    uint64_t next_token;
    uint32_t primary_term, replica_epoch;
    uint32_t kept_epoch;  /* the earlier copy's replica epoch */
    uint32_t flush_count; /* the primary's */
    bool is_throttled;    /* the primary has clients, whom the fill must not hold up */
    bool began_empty;     /* the primary did, after the earlier copy went away */
};

struct flush_state {
    uint64_t due_in_ms; /* of a delayed flush; 0: none */
    uint32_t count;     /* of flushes done */
};

/* What a record's message says beside the record. */
struct record_terms {
    uint32_t keep;    /* how many earlier dirty keys may still be uncommitted */
    bool is_live;     /* a change, and not part of a fill */
    bool omits_value; /* it is that of this request, which the receiver sent with `keeps_value`: */
    uint64_t request_id;
};

/* These are wire numbers. They follow the steps of core/import_request.h. */
enum import_stage { IMPORT_STAGE_NONE = 0, IMPORT_STAGE_STARTED = 1, IMPORT_STAGE_ANNOUNCED = 2 };

struct notes_update {
    struct value fingerprints; /* four bytes each, little-endian; zeros are padding */
    bool replaces;             /* all earlier notes; only then do the other fields count */
    bool is_lost;
    uint8_t stage;
};

struct copy_id {
    uint32_t replica_epoch;
    uint16_t member;
};

/* Another copy of the same vnode. */
struct sibling {
    struct copy_id id;
    uint32_t left_in; /* an epoch by which it was away; 0 while it is in sync */
    bool is_older;    /* it is from before the vnode began again empty, so it has more */
};

struct in_sync_set {
    uint32_t epoch; /* of the primary's ring */
    uint32_t count;
    struct copy_id copies[RING_COPY_SLOTS];
};

/* What travels with a request. */
struct request_terms {
    uint32_t generation; /* of a write's link, if the backup may reply; or 0 */
    uint32_t waited_ms;  /* how much of the lifetime that a write gives has passed */
    uint32_t left_ms;    /* until the sender gives a write up */
    uint32_t room_bytes; /* for the value that a write returns */
    bool as_write;       /* a read that must go to the primary */
    bool is_large;       /* a write that needs large ones' credit, or a read with room set aside */
    bool is_frugal;      /* the sender is short of memory for the values that its reads return */
    bool keeps_value;    /* until the reply, so a record for the sender's own copy may omit it */
    struct blob *loan;   /* only for writing: the request's value, to be sent by reference */
};

struct peer_reply {
    uint64_t id;
    struct result result;
    uint8_t outcome;
    bool is_unreadable; /* see message_put_unreadable */
};

/* A tail request names the origin and its boot, or RING_NOBODY and a gateway's id. A tail reply
 * names the primary. */
struct tail_route {
    uint64_t boot_id;
    uint32_t generation; /* of the origin's link to the primary */
    uint16_t member;
};

struct tail_reply {
    struct tail_route route;
    struct peer_reply reply;
};

/* A decoded message points into the bytes that it came from. */
struct message {
    union {
        struct key key;
        struct request request;
        struct record record;
        struct opening opening;
        struct flush_state flush;
        struct in_sync_set in_sync;
        struct sibling away;
        struct notes_update notes;
        struct peer_reply reply;
        struct tail_reply tail;
        struct clock_reading clock;
    };
    union {
        struct request_terms terms;
        struct record_terms record_terms;
        uint32_t count;
        bool flag; /* see the message's message_put function */
    };
    uint16_t vnode; /* if the kind has one */
    uint8_t kind;
};

#define MESSAGE_BIT(name) (UINT32_C(1) << MESSAGE_##name)
#define MESSAGES_WITH_KEY                                                                          \
    (MESSAGE_BIT(REQUEST) | MESSAGE_BIT(RECORD) | MESSAGE_BIT(TOUCH_NOTICE) |                      \
     MESSAGE_BIT(RESEND_REQUEST) | MESSAGE_BIT(DIRTY_KEY) | MESSAGE_BIT(DECLINED) |                \
     MESSAGE_BIT(MISSED_KEY))
#define MESSAGES_WITH_VNODE                                                                        \
    (MESSAGES_WITH_KEY | MESSAGE_BIT(OPEN) | MESSAGE_BIT(FLUSH) | MESSAGE_BIT(COMMITTED) |         \
     MESSAGE_BIT(IN_SYNC) | MESSAGE_BIT(TAIL_REQUEST) | MESSAGE_BIT(TAIL_REPLY) |                  \
     MESSAGE_BIT(OPENED) | MESSAGE_BIT(AWAY_COPY) | MESSAGE_BIT(NOTES))

/* The key is `key`, which is also the first field of `request` and `record`. */
static inline bool message_has_key(const struct message *message) {
    return (MESSAGES_WITH_KEY >> message->kind) & 1;
}

static inline bool message_has_vnode(const struct message *message) {
    return (MESSAGES_WITH_VNODE >> message->kind) & 1;
}

/* Decodes the next message, or leaves the reader failed. A key's hash is left unset. */
void message_read(struct wire_reader *reader, uint32_t vnodes, struct message *message);

/* Each queues one message. Those with a result give its size in bytes. */
size_t message_put_request(struct frame_writer *out, const struct request *request,
                           const struct request_terms *terms);
size_t message_put_record(struct frame_writer *out, const struct record *record,
                          struct record_terms terms);
void message_put_key(struct frame_writer *out, enum message_kind kind, const struct key *key);
void message_put_declined(struct frame_writer *out, const struct key *key, bool ends_fill);
size_t message_put_open(struct frame_writer *out, uint16_t vnode, const struct opening *opening);
size_t message_put_flush(struct frame_writer *out, uint16_t vnode, struct flush_state flush,
                         bool ends_fill);
void message_put_opened(struct frame_writer *out, uint16_t vnode, struct flush_state flush,
                        bool has_kept_copy);
void message_put_committed(struct frame_writer *out, uint16_t vnode);
void message_put_in_sync(struct frame_writer *out, uint16_t vnode, const struct in_sync_set *set);
void message_put_away_copy(struct frame_writer *out, uint16_t vnode, const struct sibling *away);
void message_put_notes(struct frame_writer *out, uint16_t vnode, const struct notes_update *update);
void message_put_reply(struct frame_writer *out, uint64_t id, enum job_outcome outcome,
                       const struct result *result);
/* A JOB_RETRY for a read, which adds that the sender's disk fails or hangs. */
void message_put_unreadable(struct frame_writer *out, uint64_t id);
void message_put_tail(struct frame_writer *out, enum message_kind kind, uint16_t vnode,
                      struct tail_route route, uint64_t id, const struct result *result);
void message_put_count(struct frame_writer *out, enum message_kind kind, uint32_t count);
void message_put_clock(struct frame_writer *out, struct clock_reading reading);
void message_put_ping(struct frame_writer *out);
