#include "replication/review.h"

#include "replication/primary.h"
#include "replication/refill.h"
#include "replication/stream.h"

enum {
    DRAIN_MS = 300,
    STALL_MS = 2500,
    REPORT_AGAIN_MS = 500,
    IDLE_GATHER_MS = 100,
    BUSY_GATHER_MS = 10000,
};

static struct lane_report *begin_report(struct dataplane_worker *lane) {
    pthread_mutex_lock(&lane->group->lock);
    return &lane->group->reports[lane->index];
}

static void end_report(struct dataplane_worker *lane) {
    pthread_mutex_unlock(&lane->group->lock);
    lane->config->report_ready(lane->config->context);
}

void review_epoch(struct dataplane_worker *lane) {
    if (!lane->epoch_unreported) return;
    if (lane->draining && lane->now_ms < lane->epoch_applied_ms + DRAIN_MS) {
        lane->ticking = true;
        return;
    }
    lane->epoch_unreported = false;
    struct lane_report *report = begin_report(lane);
    if (report->cluster_id != lane->ring->cluster_id) buffer_clear(&report->fills);
    report->cluster_id = lane->ring->cluster_id;
    report->epoch = lane->ring->epoch;
    end_report(lane);
}

/* Each report makes epochs, which cost every node some time. So while scans go on, fills are
 * gathered for a while. */
static uint64_t report_due_ms(const struct dataplane_worker *lane) {
    uint64_t wait_ms = lane->new_fills ? 0 : REPORT_AGAIN_MS;
    if (lane->refills)
        wait_ms = lane_is_busy(lane) && !lane->ring->has_leaver ? BUSY_GATHER_MS : IDLE_GATHER_MS;
    return MAX_OF(lane->fills_reported_ms + wait_ms, lane->now_ms);
}

void review_note_fill(struct dataplane_worker *lane) {
    lane->new_fills = true;
    lane_review_by(lane, report_due_ms(lane) + TICK_MS);
}

/* A fill that was refused waits for the scan's next pass. That says nothing against a peer that has
 * taken others since. */
static bool is_stuck(const struct follower *follower, const struct link *link) {
    if (!link) return true;
    return follower->refused && (follower->waited || link->refuses || !link->has_refills);
}

/* A copy is reported only when all the others have every write that its scan may have seen.
 * Otherwise it could become primary with a change that is on no list of doubts. */
static void review_follower(struct dataplane_worker *lane, struct vnode *vnode,
                            struct follower *follower, struct buffer *fills) {
    if (follower->in_sync && follower->phase == FOLLOWER_LIVE) return;
    uint16_t number = vnode_number(lane, vnode);
    struct link *link = link_for_vnode(lane, follower->member, number);
    bool stuck = is_stuck(follower, link);
    if (stuck) lane->peers[follower->member].stuck = lane->ticking = true;
    if (follower->phase == FOLLOWER_IDLE && link) {
        if (follower->waited)
            stream_open(link, vnode, follower, false);
        else if (vnode->open)
            refill_start(link);
    }
    bool is_in_hand = !stuck && !follower->waited && link->has_refills;
    if (follower->phase == FOLLOWER_LIVE && position_reached(vnode->settled, follower->filled_at)) {
        struct fill_report fill = {vnode->primary_term, follower->replica_epoch, number,
                                   follower->member};
        buffer_append(fills, &fill, sizeof fill);
    } else if (!is_in_hand) {
        lane_review_soon(lane);
    }
}

static void report_fills(struct dataplane_worker *lane, struct buffer *fills) {
    if (lane->now_ms < report_due_ms(lane) || lane->epoch_unreported) return;
    lane->fills_reported_ms = lane->now_ms;
    lane->new_fills = false;
    struct lane_report *report = begin_report(lane);
    struct buffer old = report->fills;
    report->fills = *fills;
    *fills = old;
    end_report(lane);
}

void review_vnodes(struct dataplane_worker *lane) {
    lane->review_ms = UINT64_MAX;
    for (uint32_t member = 0; member < lane->peer_count; member++)
        lane->peers[member].stuck = false;
    struct buffer fills = {0};
    for (struct vnode *vnode = NULL; (vnode = vnode_next(lane, vnode));) {
        if (!vnode->primary_term) continue;
        primary_reopen(lane, vnode);
        primary_flush_if_due(lane, vnode);
        if (vnode->open) lane_review_by(lane, vnode->flush_ms);
        for (uint32_t i = 0; i < vnode->follower_count; i++)
            review_follower(lane, vnode, &vnode->followers[i], &fills);
    }
    for (uint32_t member = 0; member < lane->peer_count; member++)
        if (!lane->peers[member].stuck) lane->peers[member].stuck_ms = 0;
    if (buffer_size(&fills)) {
        report_fills(lane, &fills);
        lane_review_by(lane, report_due_ms(lane) + TICK_MS);
    }
    buffer_free(&fills);
}

static bool is_stalled(const struct dataplane_worker *lane, const struct peer *peer) {
    for (uint32_t number = 0; number < peer->link_count; number++) {
        const struct link *link = peer->links[number];
        if (!link) continue;
        if (link_unacked_bytes(link) && lane->awake_ms >= link->moved_ms + STALL_MS) return true;
        if (link->pinged_ms && lane->awake_ms >= link->pinged_ms + STALL_MS) return true;
    }
    return peer->stuck_ms >= STALL_MS;
}

void review_stalls(struct dataplane_worker *lane) {
    bool due = lane->now_ms >= lane->stalls_reported_ms + REPORT_AGAIN_MS;
    struct lane_report *report = NULL;
    for (uint32_t member = 0; member < lane->peer_count; member++) {
        struct peer *peer = &lane->peers[member];
        if (peer->stuck) peer->stuck_ms += TICK_MS;
        lane->ticking |= peer->stuck;
        if (!due || !peer->boot_id || !is_stalled(lane, peer)) continue;
        if (!report) {
            report = begin_report(lane);
            buffer_clear(&report->stalled);
        }
        buffer_append(&report->stalled, &peer->boot_id, sizeof peer->boot_id);
    }
    if (!report) return;
    lane->stalls_reported_ms = lane->now_ms;
    end_report(lane);
}
