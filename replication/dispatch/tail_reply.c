#include "replication/dispatch/tail_reply.h"

#include "replication/copies/copy_link.h"
#include "replication/dispatch/forward.h"

static struct link *usable_link(const struct link_set *links, uint32_t member, uint32_t number) {
    struct link *link = links_for_vnode(links, member, number);
    return link && !link->is_slow && !link_is_backed_up(link) ? link : NULL;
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

/* A node that never evicts may decline a record, and only the primary can deal with that. */
static bool may_take_part(const struct worker_core *core) {
    return !core->config->never_evicts && !core->config->gateway_id;
}

bool tail_reply_is_possible(const struct link_set *links, uint32_t number) {
    const struct ring *ring = links->core->ring;
    uint16_t backup = only_backup(&ring->current[number]);
    return backup != RING_NOBODY && may_take_part(links->core) &&
           (backup == ring->self || usable_link(links, backup, number));
}

/* The record came just before, on the same link, so it was applied if that link is the source. */
void tail_reply_pass_on(const struct copy_set *copies, struct link *link, uint16_t number,
                        const struct tail_reply *tail) {
    const struct ring *ring = copies->core->ring;
    struct tail_route route = tail->route;
    if (copies_find(copies, number)->source != link || !may_take_part(copies->core) ||
        route.member >= ring->member_count || ring->members[route.member].boot_id != route.boot_id)
        return;
    bool is_origin = route.member == ring->self;
    struct link *origin = is_origin ? NULL : usable_link(copies->links, route.member, number);
    if (!is_origin && !origin) return;
    struct stream_receiver *receiver = &copy_link_of(link)->receiver;
    receiver->acks_awaited -= receiver->acks_awaited > 0;
    if (is_origin) {
        if (route.generation == link->generation) forward_take_tail_reply(link, &tail->reply);
        return;
    }
    message_put_tail(&origin->out, MESSAGE_TAIL_REPLY, number,
                     (struct tail_route){.generation = route.generation, .member = link->member},
                     tail->reply.id, &tail->reply.result);
    link_send_soon(origin);
}

void tail_reply_take(const struct link_set *links, uint16_t number, const struct tail_reply *tail) {
    if (tail->route.member >= links->peer_count) return;
    struct link *link = links_for_vnode(links, tail->route.member, number);
    if (link && link->generation == tail->route.generation)
        forward_take_tail_reply(link, &tail->reply);
}
