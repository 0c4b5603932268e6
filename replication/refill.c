#include "replication/refill.h"

#include "replication/stream.h"

enum {
    IDLE_STEP_BYTES = 128 << 10,
    PACE_LASTS_MS = 1000,
    WINDOW_BYTES = 4 * IDLE_STEP_BYTES,
    SCAN_COST_BYTES = 64, /* what a call to the store counts as, so that empty scans end a step */
};

void refill_start(struct link *link) {
    if (link->has_refills) return;
    link->has_refills = true;
    link->refill_vnode = link->number;
    struct dataplane_worker *lane = link->lane;
    if (lane->refills++) return;
    pace_restart(&lane->pace);
    if (!lane->new_fills) lane->fills_reported_ms = lane->now_ms; /* gathering starts here */
}

void refill_stop(struct link *link) {
    if (!link->has_refills) return;
    link->has_refills = false;
    link->lane->refills--;
    lane_review_soon(link->lane); /* which left these copies to the scan */
}

struct scan {
    struct vnode *vnode;
    struct follower *follower;
    size_t bytes;
};

static void send_item(void *context, const struct record *record) {
    struct scan *scan = context;
    stream_send_record(scan->vnode, scan->follower, record, 0, MILESTONE_NONE);
    scan->bytes += record->key.size + record->value.size;
}

/* The vnode's follower at the far end of the link, if it is being scanned or can start now. */
static struct follower *begin_or_go_on(struct link *link, struct vnode *vnode) {
    for (uint32_t i = 0; vnode->primary_term && i < vnode->follower_count; i++) {
        struct follower *follower = &vnode->followers[i];
        if (follower->member != link->member || follower->waited) continue;
        if (follower->phase == FOLLOWER_IDLE && vnode->open) {
            stream_open(link, vnode, follower, true);
            link->refill_cursor = 0;
        }
        return follower->phase == FOLLOWER_SCANNING ? follower : NULL;
    }
    return NULL;
}

/* Writes wait for the copy from here on. So once it has all that came before, it cannot fall behind
 * again, however long its report takes to be agreed. */
static void end_scan(struct vnode *vnode, struct follower *follower) {
    follower->phase = FOLLOWER_ENDING;
    follower->waited = true;
    follower->acked = vnode->settled;
    follower->filled_at = vnode->position;
    stream_send_flush(vnode, follower, MILESTONE_FILLED);
}

/* Scans a little of the link's present vnode, or moves to the next. Returns what that cost. */
static size_t advance(struct link *link) {
    struct dataplane_worker *lane = link->lane;
    uint32_t number = link->refill_vnode;
    if (number >= lane->config->vnodes) {
        refill_stop(link);
        return 1;
    }
    struct scan scan = {.vnode = &lane->vnodes[number]};
    scan.follower = begin_or_go_on(link, scan.vnode);
    if (scan.follower) {
        store_lock(lane->store, number);
        link->refill_cursor =
            store_scan(lane->store, number, link->refill_cursor, lane->now_ms, send_item, &scan);
        store_unlock(lane->store, number);
        lane_count(lane, COUNTER_REFILL_BYTES_SENT, scan.bytes);
        if (link->refill_cursor) return scan.bytes + SCAN_COST_BYTES;
        end_scan(scan.vnode, scan.follower);
    }
    link->refill_vnode += lane->peers[link->member].stream_count;
    return scan.follower ? scan.bytes + SCAN_COST_BYTES : 1;
}

/* The pace does not slow a hand-over, since a node that is leaving will soon be killed. Nor does it
 * say anything while the worker works only for the clients of others. */
static size_t choose_busy_step(const struct dataplane_worker *lane) {
    bool may_slow = !lane->ring->has_leaver && lane->now_ms < lane->answered_ms + PACE_LASTS_MS;
    return MAX_OF(lane->pace.bytes_per_ms, may_slow ? 0U : PACE_FIRST_BYTES_PER_MS);
}

uint64_t refill_step(struct dataplane_worker *lane) {
    if (!lane->refills) return UINT64_MAX;
    if (lane->now_ms < lane->refill_ms) return lane->refill_ms;
    bool busy = lane_is_busy(lane);
    size_t step_bytes = busy ? choose_busy_step(lane) : IDLE_STEP_BYTES;
    size_t share_bytes = step_bytes / lane->refills + 1;
    size_t sent_bytes = 0;
    for (struct link *link = lane->links; link; link = link->next) {
        if (!link->has_refills || link_unacked_bytes(link) >= WINDOW_BYTES) continue;
        size_t bytes = 0;
        while (link->has_refills && bytes < share_bytes) bytes += advance(link);
        sent_bytes += bytes;
        link_send_soon(link);
    }
    if (!sent_bytes) return UINT64_MAX;
    size_t rest_ms = MIN_OF(sent_bytes / step_bytes, (size_t)PACE_LASTS_MS);
    lane->refill_ms = lane->now_ms + (busy ? MAX_OF(rest_ms, 1) : 0);
    return lane->refill_ms;
}
