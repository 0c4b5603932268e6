#include "replication/relay.h"

#include "replication/forward.h"

/* Credit comes back with the messages that linger. Past this much in use, they go at once. */
enum { LINGERING_BYTES = CREDIT_TIGHT_BYTES };

static struct link *usable_link(const struct dataplane_worker *lane, uint32_t member,
                                uint32_t number) {
    struct link *link = link_for_vnode(lane, member, number);
    return link && !link->slow && !link_is_backed_up(link) ? link : NULL;
}

static uint16_t only_backup(const struct placement *placement) {
    uint16_t backup = RING_NOBODY;
    for (uint32_t i = 1; i < placement->count; i++) {
        if (!placement->copies[i].in_sync) continue;
        if (backup != RING_NOBODY) return RING_NOBODY;
        backup = placement->copies[i].member;
    }
    return backup;
}

uint32_t relay_choose_ticket(const struct link *link, uint32_t number) {
    const struct dataplane_worker *lane = link->lane;
    uint16_t backup = only_backup(&lane->ring->current[number]);
    if (backup == RING_NOBODY || credit_used_by_writes(&link->forward_credit) >= LINGERING_BYTES)
        return 0;
    return backup == lane->ring->self || usable_link(lane, backup, number) ? link->ticket : 0;
}

/* A copy that is not waited for is yet to be filled, so it gets the write before it is in sync. */
static const struct follower *only_waited(const struct vnode *vnode) {
    const struct follower *found = NULL;
    for (uint32_t i = 0; i < vnode->follower_count; i++) {
        if (!vnode->followers[i].waited) continue;
        if (found) return NULL;
        found = &vnode->followers[i];
    }
    return found;
}

void relay_offer(const struct vnode *vnode, struct job *job) {
    const struct follower *backup = only_waited(vnode);
    const struct link *origin = job->link;
    if (!backup || backup->phase != FOLLOWER_LIVE || origin->closed ||
        link_unacked_bytes(backup->link) >= LINGERING_BYTES || (job->result.marks & RESULT_BYTES)) {
        job->ticket = 0;
        return;
    }
    struct relay_route route = {origin->lane->peers[origin->member].boot_id, job->ticket,
                                origin->member};
    message_send_relay(backup->link, MESSAGE_RELAY, job->request.key.vnode, route, job->id,
                       &job->result);
}

/* The record came just before, on the same link, so it was applied if that link is the source. */
void relay_pass_on(struct link *link, uint16_t number, const struct relay *relay) {
    struct dataplane_worker *lane = link->lane;
    const struct ring *ring = lane->ring;
    struct relay_route route = relay->route;
    if (lane->vnodes[number].source != link || route.member >= ring->member_count ||
        ring->members[route.member].boot_id != route.boot_id)
        return;
    bool is_origin = route.member == ring->self;
    struct link *origin = is_origin ? NULL : usable_link(lane, route.member, number);
    if (!is_origin && !origin) return;
    link->acks_awaited -= link->acks_awaited > 0;
    if (is_origin) {
        if (route.ticket == link->ticket) forward_take_relayed(link, &relay->reply);
        return;
    }
    message_send_relay(origin, MESSAGE_RELAYED, number,
                       (struct relay_route){.ticket = route.ticket, .member = link->member},
                       relay->reply.id, &relay->reply.result);
    link_send_soon(origin);
}

void relay_take(struct dataplane_worker *lane, uint16_t number, const struct relay *relay) {
    if (relay->route.member >= lane->peer_count) return;
    struct link *link = link_for_vnode(lane, relay->route.member, number);
    if (link && link->ticket == relay->route.ticket) forward_take_relayed(link, &relay->reply);
}
