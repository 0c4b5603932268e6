/* A worker's links to its peers: dialling, greeting, framing and closing.
 *
 * Of two nodes that are both up, the one with the lower boot id dials every link between them.
 * Requests, replies and streams share a link in both directions. They cannot deadlock, because a
 * receiver handles all that it reads at once, and only senders wait, for credit.
 *
 * A frame is a 4-byte little-endian size and that many bytes of messages. One batch's requests for
 * a peer share a frame, and a frame is handled whole. */
#pragma once

#include "replication/dataplane_internal.h"
#include "replication/message.h"
#include "replication/peer_clock.h"

enum {
    FRAME_HEADER_BYTES = 4,
    FRAME_FULL_BYTES = 64 << 10, /* past this, the next message starts a frame if it may */
    KEPT_BUFFER_BYTES = 128 << 10,
    UNHURRIED_BYTES = 16 << 10, /* of output that nobody waits for */
    BACKLOG_CREDITS = 4,        /* see link_is_backed_up */
};

struct link {
    struct dataplane_worker *lane;
    void *connection;
    struct link *next, *next_unsent;
    uint16_t member; /* RING_NOBODY until an accepted link has greeted */
    uint32_t number;
    uint32_t ticket; /* tells it from the worker's other links, past and present */
    bool greeted;    /* by the peer; the link is ready once that has also told its time */
    bool ready, closed, unsent;
    uint64_t opened_ms; /* on the awake clock, as are `pinged_ms` and `moved_ms` */

    struct buffer inbox;
    struct outbox outbox;
    size_t frame_at; /* the last frame's place among the outbox's plain bytes */
    uint32_t frame_size;
    uint32_t frame_wave; /* the wave whose requests it holds */
    bool has_frame;
    uint32_t quiet_ticks; /* since it last received */
    uint64_t pinged_ms;   /* 0: no ping is out */
    bool slow;            /* a ping has gone unanswered */
    struct peer_clock clock;
    size_t held_bytes; /* its part of the worker's share of memory */

    /* forward.c */
    struct buffer forwards;
    uint64_t first_forward;
    struct credit forward_credit;
    struct job_queue queued;         /* writes that wait for that credit, oldest first */
    const struct batch *last_writer; /* whose write was the last to be sent or queued, */
    uint32_t last_writer_wave;       /* in which wave, */
    bool last_writer_waits;          /* and whether it was queued */

    /* serve.c */
    uint64_t requests_served;
    size_t frame_reply_bytes;
    bool frame_bounces; /* one write of the frame had no memory to wait in, so none after it runs */
    uint32_t jobs;      /* that still name this link */

    /* stream.c, as the sender */
    struct buffer unacked;
    struct credit stream_credit;
    uint32_t streams_opened;
    bool refuses; /* it has opened no stream since it last refused something */
    uint64_t moved_ms;

    /* backup.c and receive.c */
    uint32_t acks_owed;
    uint32_t acks_awaited; /* of those, how many are neither for fills nor relayed */
    size_t fill_bytes;     /* received since an acknowledgement last left at once */
    size_t partial_bytes;  /* of a large frame, when its progress was last acknowledged */

    /* refill.c */
    bool has_refills;
    uint32_t refill_vnode;
    uint64_t refill_cursor;
};

/* The first `stream_count` links share out the vnodes. A worker that owns none reads through link
 * MAX_OWNERS + its index. */
struct peer {
    struct address address, self_address;
    uint64_t boot_id; /* 0: no links are wanted */
    uint32_t up_since, self_up_since;
    uint32_t stream_count; /* a power of two */
    uint32_t first_reader, link_count;
    struct link **links; /* by number; only this worker's are ever set */
    uint64_t dial_ms;
    uint32_t dial_pause_ms;
    bool stuck;        /* a stream to it cannot start */
    uint64_t stuck_ms; /* for how long */
};

/* Closes the links that the new ring ends. With `all`, that is every one. */
void link_follow_ring(struct dataplane_worker *lane, bool all);

/* Dials, pings, times out, and frees closed links. Returns whether it needs further ticks. */
bool link_tick_all(struct dataplane_worker *lane);

/* Has each link that carries writes tell its peer the time. */
void link_tell_clocks(struct dataplane_worker *lane);

/* Hands new output to the host, the oldest first. */
void link_send_some(struct dataplane_worker *lane, uint32_t most_links);

void link_free_all(struct dataplane_worker *lane);

/* Takes one of the peer's first two messages. False: it is not what the ring expects. */
bool link_greet(struct link *link, const struct message *message);

/* Brings the worker's share of memory up to date with the link's buffers, which it first shrinks if
 * memory is short. Not while messages from the inbox are being handled. */
void link_count_memory(struct link *link);

void link_hang_up(struct link *link);
void link_start_frame(struct link *link);

static inline struct link *link_if_ready(const struct peer *peer, uint32_t number) {
    struct link *link = peer->boot_id ? peer->links[number] : NULL;
    return link && link->ready ? link : NULL;
}

/* This worker's link to a member for a vnode's writes and stream, or for its own reads. NULL if
 * there is none, or it is not ready. */
static inline struct link *link_for_vnode(const struct dataplane_worker *lane, uint32_t member,
                                          uint32_t vnode) {
    const struct peer *peer = &lane->peers[member];
    return link_if_ready(peer, vnode & (peer->stream_count - 1));
}

static inline struct link *link_for_reads(const struct dataplane_worker *lane, uint32_t member) {
    uint32_t first = lane->index < lane->owner_count ? 0 : MAX_OWNERS;
    return link_if_ready(&lane->peers[member], first + lane->index);
}

static inline size_t link_unacked_bytes(const struct link *link) {
    return credit_used_by_writes(&link->stream_credit);
}

/* So much is unsent that what can be done without is dropped, and reads get few bytes at a time. */
static inline bool link_is_backed_up(const struct link *link) {
    return outbox_size(&link->outbox) >= BACKLOG_CREDITS * link->lane->credit_bytes;
}

/* Has dataplane_worker_send send the outbox. */
static inline void link_send_soon(struct link *link) {
    if (link->unsent) return;
    link->unsent = true;
    link->next_unsent = NULL;
    struct dataplane_worker *lane = link->lane;
    *(lane->unsent ? &lane->last_unsent->next_unsent : &lane->unsent) = link;
    lane->last_unsent = link;
}

/* For messages that nobody waits for: they leave with others, or at the next tick. */
static inline void link_send_later(struct link *link) {
    if (outbox_size(&link->outbox) >= UNHURRIED_BYTES) link_send_soon(link);
    link->lane->ticking = true;
}

static inline char *link_begin_message(struct link *link, size_t room) {
    bool extends = link->has_frame && link->frame_at >= link->outbox.bytes_sent &&
                   (link->frame_size < FRAME_FULL_BYTES || link->frame_wave == link->lane->wave);
    if (UNLIKELY(!extends)) link_start_frame(link);
    return buffer_reserve(&link->outbox.bytes, room);
}

/* Ends the message at `end`, plus the bytes of `value`, and returns its size. */
static inline size_t link_end_message(struct link *link, const char *end, struct value value) {
    struct buffer *bytes = &link->outbox.bytes;
    size_t size = (size_t)(end - (bytes->memory + bytes->end)) + value.size;
    buffer_commit(bytes, end);
    outbox_add_value(&link->outbox, value);
    link->frame_size += (uint32_t)size;
    uint32_t header = htole32(link->frame_size);
    memcpy(bytes->memory + bytes->start + (link->frame_at - link->outbox.bytes_sent), &header,
           sizeof header);
    return size;
}
