/* A link, with what the streams that run over it need to remember at each end. */
#pragma once

#include "base/array.h"
#include "replication/copies/key_list.h"
#include "replication/link/link.h"

/* What a stream message's acknowledgement will mean. */
enum ack_action {
    ACK_NOTHING,
    ACK_ADVANCES, /* the replica has everything up to the vnode's `seq` at sending */
    ACK_OPENS,
    ACK_ENDS_FILL, /* likewise, and it is filled */
};

struct unacked {
    uint32_t stream, seq, bytes;
    uint16_t vnode;
    uint8_t action;
};

struct stream_sender {
    ARRAY_OF(struct unacked) unacked;
    struct credit credit;
    uint32_t stream_count; /* ever opened */
    uint64_t moved_ms;    /* on the awake clock: the last acknowledgement, or the start of a wait */
    bool is_refusing;     /* the far end has opened no stream since it last refused something */
    bool is_full;         /* the far end has no room, and never evicts */
    bool holds_off_fills; /* the far end has asked for that */
};

struct stream_receiver {
    uint32_t acks_owed;
    uint32_t acks_awaited; /* of those, how many a client is waiting for */
    size_t fill_bytes;     /* received since an acknowledgement last left at once */
    size_t partial_bytes;  /* of a large frame, when its progress was last acknowledged */
    uint32_t room_flags;   /* that it last sent */
};

/* A pass over the link's vnodes that fills the copies at its far end. */
struct refill_pass {
    bool is_running;
    bool is_catching_up; /* the present vnode gets `keys`, and not a scan */
    uint32_t vnode;
    struct scan scan;
    struct key_list keys;
};

struct copy_link {
    struct link link;
    struct stream_sender sender;
    struct stream_receiver receiver;
    struct refill_pass refill;
};

static inline struct copy_link *copy_link_of(const struct link *link) {
    return CONTAINER_OF(link, struct copy_link, link);
}

static inline struct stream_sender *sender_of(const struct link *link) {
    return &copy_link_of(link)->sender;
}

static inline struct stream_receiver *stream_receiver_of(const struct link *link) {
    return &copy_link_of(link)->receiver;
}

static inline size_t sender_unacked_bytes(const struct stream_sender *sender) {
    return credit_used_by_writes(&sender->credit);
}

/* Queues one message of this kind for each distinct key. */
void copy_link_put_keys(struct link *link, enum message_kind kind, uint16_t vnode,
                        const struct key_list *list);

void copy_link_free(struct copy_link *link);
