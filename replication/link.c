#include "replication/link.h"

#include "replication/batch_internal.h"
#include "replication/forward.h"
#include "replication/vnode.h"

#include <stdlib.h>

enum {
    GREETING_MS = 2000,
    FIRST_DIAL_PAUSE_MS = TICK_MS,
    LAST_DIAL_PAUSE_MS = 320,
    PING_AFTER_TICKS = 3,
    SLOW_AFTER_MS = 100, /* from the ping */
    SHED_EVERY_MS = 2000,
    SHED_FOR_MS = 3 * TICK_MS, /* a busy buffer is seldom empty at the first try */
};

uint32_t dataplane_for_link(const struct dataplane *lanes, uint32_t number) {
    if (number < MAX_OWNERS) return lane_owner_of(lanes->lanes[0], number);
    return (number - MAX_OWNERS) % lanes->config.count;
}

/* Whether this worker should have a link of this number to the peer. */
static bool is_own_link(const struct dataplane_worker *lane, const struct peer *peer,
                        uint32_t number) {
    bool exists =
        number < peer->stream_count || (number >= peer->first_reader && number < peer->link_count);
    return exists && dataplane_for_link(lane->group, number) == lane->index;
}

static struct link *link_create(struct dataplane_worker *lane, uint16_t member, uint32_t number) {
    struct link *link = must_calloc(1, sizeof *link);
    link->lane = lane;
    link->member = member;
    link->number = number;
    link->ticket = ++lane->links_made;
    link->opened_ms = lane->awake_ms;
    link->next = lane->links;
    lane->links = link;
    lane->ticking = true;
    return link;
}

static void link_free(struct link *link) {
    budget_hold(&link->lane->share, &link->held_bytes, 0);
    buffer_free(&link->inbox);
    outbox_free(&link->outbox);
    buffer_free(&link->forwards);
    buffer_free(&link->unacked);
    free(link);
}

struct buffer *link_inbox(struct link *link) {
    return &link->inbox;
}

struct outbox *link_outbox(struct link *link) {
    return &link->outbox;
}

void link_start_frame(struct link *link) {
    link->has_frame = true;
    link->frame_at = link->outbox.bytes_sent + buffer_size(&link->outbox.bytes);
    link->frame_size = 0;
    link->frame_wave = link->lane->wave - 1;
    buffer_append(&link->outbox.bytes, "\0\0\0", FRAME_HEADER_BYTES);
}

static void end_link(struct link *link) {
    struct dataplane_worker *lane = link->lane;
    bool was_ready = link->ready;
    link->closed = true;
    link->ready = false;

    lane->ticking = true;
    if (link->member != RING_NOBODY) lane->peers[link->member].links[link->number] = NULL;
    if (!was_ready) return;
    vnode_forget_link(link);
    forward_abandon(link);
}

void link_closed(struct link *link, uint64_t now_ms) {
    lane_observe(link->lane, now_ms);
    end_link(link);
}

void link_hang_up(struct link *link) {
    end_link(link);
    link->lane->host.hang_up(link->lane->host.context, link->connection);
}

struct link *dataplane_worker_accept(struct dataplane_worker *lane, void *connection,
                                     uint64_t now_ms) {
    lane_observe(lane, now_ms);
    struct link *link = link_create(lane, RING_NOBODY, 0);
    link->connection = connection;
    return link;
}

static uint64_t own_boot_id(const struct dataplane_worker *lane) {
    return lane->ring->members[lane->ring->self].boot_id;
}

static void send_hello(struct link *link) {
    const struct dataplane_worker *lane = link->lane;
    message_send_hello(link, (struct hello){lane->ring->cluster_id, own_boot_id(lane),
                                            lane->peers[link->member].boot_id, link->number});
    link_send_soon(link);
}

/* The dialler sends nothing more until it is greeted back, so a connection that it gave up on can
 * at worst displace a good one, never deliver old records. */
static bool adopt(struct link *link, uint16_t member, uint32_t number) {
    struct dataplane_worker *lane = link->lane;
    struct peer *peer = &lane->peers[member];
    if (peer->boot_id > own_boot_id(lane) || !is_own_link(lane, peer, number)) return false;
    if (peer->links[number]) link_hang_up(peer->links[number]);
    peer->links[number] = link;
    link->member = member;
    link->number = number;
    send_hello(link);
    return true;
}

static bool take_hello(struct link *link, const struct hello *hello) {
    struct dataplane_worker *lane = link->lane;
    uint16_t member = 0;
    while (member < lane->peer_count && lane->peers[member].boot_id != hello->from_boot_id)
        member++;
    if (!hello->from_boot_id || member == lane->peer_count ||
        hello->cluster_id != lane->ring->cluster_id || hello->to_boot_id != own_boot_id(lane))
        return false;
    if (link->member == RING_NOBODY && !adopt(link, member, hello->number)) return false;
    if (link->member != member || link->number != hello->number) return false;
    link->greeted = true;
    link->has_frame = false; /* until a link is ready, its frames must be small */
    message_send_clock(link);
    link->has_frame = false;
    link_send_soon(link);
    return true;
}

/* The hello tells no time, since it may have waited long for the connection. */
bool link_greet(struct link *link, const struct message *message) {
    struct dataplane_worker *lane = link->lane;
    if (!link->greeted) return message->kind == MESSAGE_HELLO && take_hello(link, &message->hello);
    if (message->kind != MESSAGE_CLOCK) return false;
    peer_clock_hear(&link->clock, message->clock, lane->now_ms);
    link->clock.told_ms = 0; /* the reading that we sent said nothing of the peer's clock */
    link->ready = true;
    lane->peers[link->member].dial_pause_ms = 0;
    lane->clocks_ms = MIN_OF(lane->clocks_ms, lane->now_ms + PEER_CLOCK_EVERY_MS);
    lane_review_by(lane, 0);
    batch_wake_parked(lane);
    return true;
}

void link_tell_clocks(struct dataplane_worker *lane) {
    lane->clocks_ms = UINT64_MAX;
    for (struct link *link = lane->links; link; link = link->next) {
        if (!link->ready || link->number >= MAX_OWNERS) continue;
        lane->clocks_ms = lane->now_ms + PEER_CLOCK_EVERY_MS;
        message_send_clock(link);
        link_send_soon(link);
    }
}

/* Returns whether any link that this worker should dial is missing. */
static bool dial_peer(struct dataplane_worker *lane, uint16_t member) {
    struct peer *peer = &lane->peers[member];
    if (!peer->boot_id || peer->boot_id < own_boot_id(lane)) return false;
    const struct address *address = &lane->ring->members[member].address;
    bool due = address->port && lane->now_ms >= peer->dial_ms;
    bool missing = false;
    for (uint32_t number = 0; number < peer->link_count; number++) {
        if (peer->links[number] || !is_own_link(lane, peer, number)) continue;
        missing = true;
        if (!due) break;
        struct link *link = peer->links[number] = link_create(lane, member, number);
        link->connection = lane->host.dial(lane->host.context, link, address, number);
        send_hello(link);
    }
    if (missing && due) {
        uint32_t pause_ms = MAX_OF(2 * peer->dial_pause_ms, (uint32_t)FIRST_DIAL_PAUSE_MS);
        peer->dial_pause_ms = MIN_OF(pause_ms, (uint32_t)LAST_DIAL_PAUSE_MS);
        peer->dial_ms = lane->now_ms + peer->dial_pause_ms;
    }
    return missing;
}

/* What the ring wants of the links to a member, as a peer that has none yet. */
static struct peer wanted_peer(const struct dataplane_worker *lane, uint32_t member) {
    const struct ring *ring = lane->ring;
    if (ring->self == RING_NOBODY || member == ring->self || member >= ring->member_count)
        return (struct peer){0};
    const struct ring_member *self = &ring->members[ring->self];
    const struct ring_member *other = &ring->members[member];
    if (!self->up_since || !other->node_id || !other->up_since) return (struct peer){0};
    uint32_t owner_count = lane_count_owners(other->workers);
    uint32_t lane_count = MAX_OF(lane->config->count,
                                 MIN_OF((uint32_t)other->workers, (uint32_t)DATAPLANE_MAX_WORKERS));
    return (struct peer){.boot_id = other->boot_id,
                         .address = other->address,
                         .self_address = self->address,
                         .up_since = other->up_since,
                         .self_up_since = self->up_since,
                         .stream_count = MAX_OF(lane->owner_count, owner_count),
                         .first_reader = MAX_OWNERS + MIN_OF(lane->owner_count, owner_count),
                         .link_count = MAX_OWNERS + lane_count};
}

void link_follow_ring(struct dataplane_worker *lane, bool all) {
    if (lane->ring->member_count > lane->peer_count) {
        lane->peers = must_realloc(lane->peers, lane->ring->member_count, sizeof *lane->peers);
        while (lane->peer_count < lane->ring->member_count)
            lane->peers[lane->peer_count++] = (struct peer){0};
    }
    for (uint16_t member = 0; member < lane->peer_count; member++) {
        struct peer *peer = &lane->peers[member];
        struct peer wanted = wanted_peer(lane, member);
        if (all || peer->boot_id != wanted.boot_id || peer->up_since != wanted.up_since ||
            peer->self_up_since != wanted.self_up_since ||
            !address_equal(&peer->address, &wanted.address) ||
            !address_equal(&peer->self_address, &wanted.self_address)) {
            for (uint32_t number = 0; number < peer->link_count; number++)
                if (peer->links[number]) link_hang_up(peer->links[number]);
            free((void *)peer->links);
            *peer = wanted;
            if (peer->boot_id)
                peer->links = (struct link **)must_calloc(peer->link_count, sizeof(struct link *));
        }
        lane->ticking |= dial_peer(lane, member);
    }
}

/* A peer that owes replies and says nothing may only be waiting for its own copies, so ask. */
static void watch_silence(struct link *link) {
    const struct dataplane_worker *lane = link->lane;
    if (link->pinged_ms) {
        link->slow = lane->awake_ms >= link->pinged_ms + SLOW_AFTER_MS;
    } else if (link->quiet_ticks >= PING_AFTER_TICKS && buffer_size(&link->forwards)) {
        link->pinged_ms = lane->awake_ms;
        message_send_ping(link);
    }
}

static size_t stretched_bytes(const struct buffer *buffer) {
    return buffer->capacity > KEPT_BUFFER_BYTES ? buffer->capacity : 0;
}

static void shrink_buffers(struct link *link, bool only_empty) {
    struct buffer *buffers[] = {&link->inbox, &link->outbox.bytes, &link->forwards, &link->unacked};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (stretched_bytes(buffers[i]) && !(only_empty && buffer_size(buffers[i])))
            buffer_shrink(buffers[i]);
}

NOINLINE void link_count_memory(struct link *link) {
    struct dataplane_worker *lane = link->lane;
    if (budget_is_tight(lane->share.budget)) shrink_buffers(link, false);
    size_t bytes = stretched_bytes(&link->inbox) + stretched_bytes(&link->outbox.bytes) +
                   stretched_bytes(&link->forwards) + stretched_bytes(&link->unacked) +
                   link->outbox.spliced_size;
    budget_hold(&lane->share, &link->held_bytes, bytes);
    lane->credit_bytes = credit_for_budget(lane->share.budget);
    lane->ticking |= bytes > 0;
}

static bool tick_link(struct link *link) {
    if (link->closed) return true;
    if (!link->ready) {
        if (link->lane->awake_ms >= link->opened_ms + GREETING_MS) link_hang_up(link);
        return true;
    }
    link->quiet_ticks++;
    watch_silence(link);
    forward_tick(link);
    if (outbox_size(&link->outbox)) link_send_soon(link);
    if (link->lane->awake_ms % SHED_EVERY_MS < SHED_FOR_MS) shrink_buffers(link, true);
    link_count_memory(link);
    return link->held_bytes || link->queued.first || buffer_size(&link->forwards) ||
           buffer_size(&link->unacked);
}

bool link_tick_all(struct dataplane_worker *lane) {
    bool busy = false;
    for (struct link **at = &lane->links; *at;) {
        struct link *link = *at;
        if (link->closed && !link->jobs && !link->unsent) {
            *at = link->next;
            link_free(link);
        } else {
            busy |= tick_link(link);
            at = &link->next;
        }
    }
    for (uint16_t member = 0; member < lane->peer_count; member++) busy |= dial_peer(lane, member);
    return busy;
}

void link_send_some(struct dataplane_worker *lane, uint32_t most_links) {
    while (lane->unsent && most_links--) {
        struct link *link = lane->unsent;
        lane->unsent = link->next_unsent;
        link->unsent = false;
        if (link->closed) continue;
        lane->host.send(lane->host.context, link->connection);
        if (UNLIKELY(outbox_size(&link->outbox))) link_count_memory(link);
    }
}

void link_free_all(struct dataplane_worker *lane) {
    while (lane->links) {
        struct link *link = lane->links;
        lane->links = link->next;
        link_free(link);
    }
    for (uint32_t member = 0; member < lane->peer_count; member++)
        free((void *)lane->peers[member].links);
    free(lane->peers);
}
