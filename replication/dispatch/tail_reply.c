#include "replication/dispatch/tail_reply.h"

#include "replication/copies/copy_link.h"
#include "replication/dispatch/forward.h"

static struct link *if_usable(struct link *link) {
    return link && !link->is_slow && !link_is_backed_up(link) ? link : NULL;
}

bool tail_reply_is_possible(const struct link_set *links, uint32_t number) {
    const struct ring *ring = links->core->ring;
    uint16_t backup = links->core->routes[number].backup;
    return backup != RING_NOBODY &&
           (backup == ring->self || if_usable(links_for_vnode(links, backup, number)));
}

/* The record came just before, on the same link, so it was applied if that link is the source. But
 * a node that never evicts may have declined it, and only the primary can deal with that. */
void tail_reply_pass_on(const struct copy_set *copies, struct link *link, uint16_t number,
                        const struct tail_reply *tail) {
    const struct ring *ring = copies->core->ring;
    struct tail_route route = tail->route;
    bool is_member =
        route.member < ring->member_count && ring->members[route.member].boot_id == route.boot_id;
    if (copies_find(copies, number)->source != link || copies->core->config->never_evicts) return;
    bool is_origin = is_member && route.member == ring->self;
    struct link *origin =
        if_usable(is_member ? links_for_vnode(copies->links, route.member, number)
                            : links_for_gateway(copies->links, route.boot_id, number));
    if (!is_origin && !origin) return;
    struct stream_receiver *receiver = stream_receiver_of(link);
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
