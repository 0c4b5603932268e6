/* One connection between a worker and a peer: its buffers, its clock, and whether it is alive.
 *
 * Requests, replies and streams share a link in both directions. They cannot deadlock, because a
 * receiver handles all that it reads at once, and only senders wait, for credit. The layers above
 * keep their own state for a link in a struct that begins with this one. */
#pragma once

#include "replication/link/credit.h"
#include "replication/link/message.h"

#include <sys/queue.h>

enum {
    KEPT_BUFFER_BYTES = 128 << 10,
    UNHURRIED_BYTES = 16 << 10, /* of output that nobody waits for */
    BACKLOG_CREDITS = 4,        /* see link_is_backed_up */
};

/*  OPENING --the peer's first message--> READY
 *     +---------------> CLOSED <-----------+          */
enum link_state { LINK_OPENING, LINK_READY, LINK_CLOSED };

STAILQ_HEAD(link_queue, link);

struct link {
    struct worker_core *core;
    void *connection; /* the host's */
    enum link_state state;
    uint16_t member;       /* RING_NOBODY for a gateway */
    uint32_t number;       /* among the links between the two processes */
    uint32_t stream_count; /* vnode v's writes use link number v % stream_count */
    uint64_t boot_id;      /* of the far end, or its gateway id */
    uint32_t generation;   /* tells it from the worker's other links, past and present */
    uint32_t holders;      /* jobs that name it; it is not freed before they end */
    bool is_dialler, is_cross_zone;

    struct buffer inbox;
    struct frame_writer out;
    struct link_queue *unsent_links; /* the worker's */
    bool is_unsent;                  /* it is among those */
    size_t counted_bytes;            /* of its output, as traffic between zones */
    size_t held_bytes;               /* its part of the worker's share of memory */

    struct peer_clock clock;
    uint64_t heard_ms;    /* when it last received anything */
    uint64_t opened_ms;   /* on the awake clock, as is `pinged_ms` */
    uint64_t pinged_ms;   /* 0: no ping is out */
    uint32_t quiet_ticks; /* since it last received, or began to await a reply */
    bool is_slow;         /* a ping has gone unanswered */

    LIST_ENTRY(link) entry, gateway_entry;
    STAILQ_ENTRY(link) unsent_entry, ended_entry;
};

void link_set_state(struct link *link, enum link_state state);

static inline bool link_is_from_gateway(const struct link *link) {
    return link->member == RING_NOBODY;
}

/* So much is unsent that what can be done without is dropped, and reads get few bytes at a time. */
static inline bool link_is_backed_up(const struct link *link) {
    return outbox_size(&link->out.outbox) >= BACKLOG_CREDITS * link->core->credit_bytes;
}

/* Has the output sent at the end of this turn. */
static inline void link_send_soon(struct link *link) {
    if (link->is_unsent) return;
    link->is_unsent = true;
    STAILQ_INSERT_TAIL(link->unsent_links, link, unsent_entry);
}

/* For messages that nobody waits for: they leave with others, or at the next tick. */
static inline void link_send_later(struct link *link) {
    if (outbox_size(&link->out.outbox) >= UNHURRIED_BYTES) link_send_soon(link);
    core_want_tick(link->core);
}

void link_tell_time(struct link *link);

static inline void link_tell_time_every(struct link *link, uint64_t interval_ms) {
    if (UNLIKELY(link->core->now_ms >= link->clock.told_ms + interval_ms)) link_tell_time(link);
}

/* Call it before a message with a duration that counts from now. */
static inline void link_date_message(struct link *link) {
    link_tell_time_every(link, CLOCK_FRESH_MS);
}

/* Takes the peer's first message, which makes the link ready. */
void link_take_first_clock(struct link *link, struct clock_reading reading);

/* Counts these received bytes as traffic between zones, and all output since the last call. */
void link_count_cross_zone(struct link *link, size_t received_bytes);

void link_ping(struct link *link);

/* Once a tick. A peer that owes replies and says nothing may only be waiting for its own copies, so
 * it is pinged before it counts as slow. */
void link_watch_silence(struct link *link, bool is_owed_replies);
void link_note_life(struct link *link);

/* For a link whose peer tells its time regularly. Pings the peer if that is overdue, so that its
 * silence is known before a write is sent, which could then only fail. */
void link_watch_clock(struct link *link);

/* Brings the worker's share of memory up to date with the link's buffers and these others. It first
 * shrinks them if memory is short, and with `shrinks_empty` those that are empty. Not while
 * messages from the inbox are being handled. */
void link_count_memory(struct link *link, struct buffer *const *others, size_t count,
                       bool shrinks_empty);

/* Of the `stream_count` links between two nodes, the one for a vnode's writes and stream. */
static inline uint32_t link_number_of(uint32_t vnode, uint32_t stream_count) {
    return vnode & (stream_count - 1);
}

static inline bool link_carries(const struct link *link, uint32_t vnode) {
    return link_number_of(vnode, link->stream_count) == link->number;
}
