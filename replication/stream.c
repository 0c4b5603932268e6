#include "replication/stream.h"

#include "replication/primary.h"
#include "replication/review.h"

enum { ACKS_AHEAD = 4 };

struct sent {
    uint32_t stream, position, bytes;
    uint16_t vnode;
    uint8_t milestone;
};

static void remember(const struct vnode *vnode, const struct follower *follower, size_t bytes,
                     enum milestone milestone) {
    struct link *link = follower->link;
    struct dataplane_worker *lane = link->lane;
    if (!buffer_size(&link->unacked)) {
        link->moved_ms = lane->awake_ms;
        lane->ticking = true;
    }
    struct sent sent = {follower->stream, vnode->position, (uint32_t)bytes,
                        vnode_number(lane, vnode), (uint8_t)milestone};
    buffer_append(&link->unacked, &sent, sizeof sent);
    link->stream_credit.used_bytes[credit_kind_of_write(bytes)] += bytes;
    if (follower->waited)
        link_send_soon(link);
    else
        link_send_later(link);
}

void stream_open(struct link *link, struct vnode *vnode, struct follower *follower, bool fill) {
    const struct dataplane_worker *lane = link->lane;
    follower->link = link;
    follower->stream = ++link->streams_opened;
    follower->phase = fill ? FOLLOWER_SCANNING : FOLLOWER_OPENING;
    struct opening opening = {vnode_next_token(lane, vnode), vnode->primary_term,
                              follower->replica_epoch, fill, lane_is_busy(lane)};
    remember(vnode, follower, message_send_open(link, vnode_number(lane, vnode), opening),
             MILESTONE_OPENED);
    if (fill) stream_send_flush(vnode, follower, MILESTONE_NONE);
}

void stream_send_record(const struct vnode *vnode, const struct follower *follower,
                        const struct record *record, uint32_t keep, enum milestone milestone) {
    remember(vnode, follower, message_send_record(follower->link, record, keep), milestone);
}

void stream_send_flush(const struct vnode *vnode, const struct follower *follower,
                       enum milestone milestone) {
    const struct dataplane_worker *lane = follower->link->lane;
    size_t bytes = message_send_flush(follower->link, MESSAGE_FLUSH, vnode_number(lane, vnode),
                                      vnode_get_flush(lane, vnode));
    remember(vnode, follower, bytes, milestone);
}

void stream_break(struct dataplane_worker *lane, struct vnode *vnode, struct follower *follower) {
    bool unfilled = follower->phase == FOLLOWER_ENDING && !follower->in_sync;
    follower->link = NULL;
    follower->phase = FOLLOWER_IDLE;
    lane_review_soon(lane);
    if (unfilled) {
        follower->waited = false;
        primary_settle(lane, vnode);
    } else if (follower->waited) {
        primary_close(lane, vnode);
    }
}

static void reach_milestone(struct dataplane_worker *lane, struct vnode *vnode,
                            struct follower *follower, const struct sent *sent) {
    if (sent->milestone == MILESTONE_OPENED) {
        follower->refused = follower->link->refuses = false;
        if (follower->phase != FOLLOWER_OPENING) return;
        follower->phase = FOLLOWER_OPENED;
        primary_reopen(lane, vnode);
        return;
    }
    if (sent->milestone == MILESTONE_FILLED) {
        follower->phase = FOLLOWER_LIVE;
        review_note_fill(lane);
    }
    follower->acked = sent->position;
    primary_settle(lane, vnode);
}

static struct sent unacked_at(const struct link *link, size_t index) {
    struct sent sent;
    memcpy(&sent, buffer_data(&link->unacked) + index * sizeof sent, sizeof sent);
    return sent;
}

static void prefetch_followers(const struct vnode *vnode) {
    prefetch(&vnode->follower_count);
    prefetch(vnode->followers);
}

bool stream_take_acks(struct link *link, uint32_t count, bool applied) {
    struct dataplane_worker *lane = link->lane;
    if (count > buffer_size(&link->unacked) / sizeof(struct sent)) return false;
    link->moved_ms = lane->awake_ms;
    while (count--) {
        struct sent sent = unacked_at(link, 0);
        buffer_consume(&link->unacked, sizeof sent);
        link->stream_credit.used_bytes[credit_kind_of_write(sent.bytes)] -= sent.bytes;
        if (count >= ACKS_AHEAD)
            prefetch_followers(&lane->vnodes[unacked_at(link, ACKS_AHEAD - 1).vnode]);
        if (applied && sent.milestone == MILESTONE_NONE) continue;
        struct vnode *vnode = &lane->vnodes[sent.vnode];
        struct follower *follower = vnode_follower_on(vnode, link);
        if (!follower || follower->stream != sent.stream) continue;
        if (applied) {
            reach_milestone(lane, vnode, follower, &sent);
        } else {
            follower->refused = link->refuses = true;
            stream_break(lane, vnode, follower);
        }
    }
    lane->room_freed |= credit_is_awaited(&link->stream_credit);
    return true;
}
