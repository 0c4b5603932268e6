#include "replication/link/link_set.h"

#include <stdlib.h>

void links_init(struct link_set *set, struct worker_core *core, size_t link_bytes) {
    CHECK(link_bytes >= sizeof(struct link));
    *set = (struct link_set){.core = core, .link_bytes = link_bytes};
    STAILQ_INIT(&set->unsent);
    STAILQ_INIT(&set->ended);
}

void links_free(struct link_set *set) {
    CHECK(LIST_EMPTY(&set->all));
    for (uint32_t member = 0; member < set->peer_count; member++)
        free((void *)set->peers[member].links);
    free(set->peers);
}

uint32_t links_worker_for(const struct worker_core *core, uint32_t number) {
    if (number < MAX_OWNERS) return number & (core->owner_count - 1);
    return (number - MAX_OWNERS) % core->config->count;
}

/* Whether this worker may have a link of this number to the peer. */
static bool is_own_link(const struct worker_core *core, const struct link_peer *peer,
                        uint32_t number) {
    bool exists = number < (number < MAX_OWNERS ? peer->stream_count : peer->link_count);
    return exists && links_worker_for(core, number) == core->index;
}

static bool is_needed(const struct link_peer *peer, uint32_t number) {
    return number < MAX_OWNERS || (peer->readers >> (number - MAX_OWNERS) & 1);
}

static struct link *create_link(struct link_set *set, uint16_t member, uint32_t number,
                                uint32_t zone_id) {
    struct worker_core *core = set->core;
    uint32_t own_zone_id = core->config->zone_id;
    struct link *link = must_calloc(1, set->link_bytes);
    *link = (struct link){.core = core,
                          .member = member,
                          .number = number,
                          .generation = ++set->generation,
                          .is_cross_zone = zone_id && own_zone_id && zone_id != own_zone_id,
                          .out.current_group = &core->group,
                          .unsent_links = &set->unsent,
                          .opened_ms = core->awake_ms};
    if (member != RING_NOBODY) {
        struct link_peer *peer = &set->peers[member];
        CHECK(number < peer->link_count && !peer->links[number]);
        peer->links[number] = link;
        link->stream_count = peer->stream_count;
        link->boot_id = peer->boot_id;
    }
    LIST_INSERT_HEAD(&set->all, link, entry);
    core_want_tick(core);
    return link;
}

void links_free_link(struct link *link) {
    LIST_REMOVE(link, entry);
    budget_hold(&link->core->share, &link->held_bytes, 0);
    buffer_free(&link->inbox);
    outbox_free(&link->out.outbox);
    free(link);
}

void links_end(struct link_set *set, struct link *link) {
    bool was_ready = link->state == LINK_READY;
    link_set_state(link, LINK_CLOSED);
    if (was_ready) STAILQ_INSERT_TAIL(&set->ended, link, ended_entry);
    core_want_tick(set->core);
    if (link_is_from_gateway(link)) {
        LIST_REMOVE(link, gateway_entry);
        return;
    }
    struct link_peer *peer = &set->peers[link->member];
    CHECK(peer->links[link->number] == link);
    peer->links[link->number] = NULL;
    if (was_ready) peer->dial_pause_ms = 0;
}

void links_hang_up(struct link_set *set, struct link *link) {
    links_end(set, link);
    set->core->host.hang_up(set->core->host.context, link->connection);
}

/* 0 while a node is in no ring. */
static uint64_t own_boot_id(const struct worker_core *core) {
    const struct ring *ring = core->ring;
    if (!ring || ring->self == RING_NOBODY) return core->config->gateway_id;
    return ring->members[ring->self].boot_id;
}

/* The member that may dial this link, or RING_NOBODY. */
static uint16_t find_dialler(const struct link_set *set, const struct link_identity *identity) {
    if (!identity->from_boot_id || identity->from_boot_id > identity->to_boot_id)
        return RING_NOBODY;
    for (uint16_t member = 0; member < set->peer_count; member++)
        if (set->peers[member].boot_id == identity->from_boot_id &&
            is_own_link(set->core, &set->peers[member], identity->number))
            return member;
    return RING_NOBODY;
}

struct link *links_accept(struct link_set *set, void *connection,
                          const struct link_identity *identity) {
    const struct worker_core *core = set->core;
    if (!core->ring || core->ring->self == RING_NOBODY ||
        identity->cluster_id != core->ring->cluster_id || identity->to_boot_id != own_boot_id(core))
        return NULL;
    uint16_t member = RING_NOBODY;
    if (!identity->is_gateway) {
        member = find_dialler(set, identity);
        if (member == RING_NOBODY) return NULL;
        struct link *old = set->peers[member].links[identity->number];
        if (old) links_hang_up(set, old);
    }
    struct link *link = create_link(set, member, identity->number, identity->zone_id);
    link->connection = connection;
    if (identity->is_gateway) {
        link->boot_id = identity->from_boot_id;
        link->stream_count = identity->stream_count;
        LIST_INSERT_HEAD(&set->gateways[link->boot_id % COUNT_OF(set->gateways)], link,
                         gateway_entry);
    }
    link_tell_time(link);
    link_send_soon(link);
    return link;
}

struct link *links_for_gateway(const struct link_set *set, uint64_t gateway_id, uint32_t vnode) {
    struct link *link = LIST_FIRST(&set->gateways[gateway_id % COUNT_OF(set->gateways)]);
    while (link &&
           (link->boot_id != gateway_id || link->state != LINK_READY || !link_carries(link, vnode)))
        link = LIST_NEXT(link, gateway_entry);
    return link;
}

static void dial_link(struct link_set *set, uint16_t member, uint32_t number) {
    const struct worker_core *core = set->core;
    const struct ring_member *other = &core->ring->members[member];
    struct link_identity identity = {.cluster_id = core->ring->cluster_id,
                                     .from_boot_id = own_boot_id(core),
                                     .to_boot_id = other->boot_id,
                                     .number = number,
                                     .zone_id = core->config->zone_id,
                                     .is_gateway = core->config->gateway_id != 0,
                                     .stream_count = set->peers[member].stream_count};
    struct link *link = create_link(set, member, number, other->zone_id);
    link->is_dialler = true;
    link->connection = core->host.dial(core->host.context, link, &other->address, &identity);
}

static void dial_peer(struct link_set *set, uint16_t member) {
    struct worker_core *core = set->core;
    struct link_peer *peer = &set->peers[member];
    if (!peer->boot_id || (!core->config->gateway_id && peer->boot_id < own_boot_id(core))) return;
    bool is_due = peer->address.port && core->now_ms >= peer->dial_ms;
    bool has_dialled = false;
    for (uint32_t number = 0; number < peer->link_count; number++) {
        if (peer->links[number] || !is_own_link(core, peer, number) || !is_needed(peer, number))
            continue;
        core_want_tick(core);
        if (!is_due) return;
        dial_link(set, member, number);
        has_dialled = true;
    }
    if (!has_dialled) return;
    uint32_t pause_ms = MAX_OF(2 * peer->dial_pause_ms, (uint32_t)FIRST_DIAL_PAUSE_MS);
    peer->dial_pause_ms = MIN_OF(pause_ms, (uint32_t)LAST_DIAL_PAUSE_MS);
    peer->dial_ms = core->now_ms + peer->dial_pause_ms;
}

void links_dial(struct link_set *set) {
    for (uint16_t member = 0; member < set->peer_count; member++) dial_peer(set, member);
}

static uint64_t list_readers(uint32_t owner_count, uint32_t worker_count) {
    uint64_t readers = 0;
    for (uint32_t i = owner_count; i < worker_count && i < DATAPLANE_MAX_WORKERS; i++)
        readers |= UINT64_C(1) << i;
    return readers;
}

/* An owner has several links to a peer with more owners. Its process's id picks one, so that many
 * small processes do not all read from the peer's first worker. */
static uint32_t choose_read_number(const struct worker_core *core, uint32_t stream_count) {
    if (core->index >= core->owner_count) return MAX_OWNERS + core->index;
    uint32_t own_links = stream_count / core->owner_count;
    return core->index + core->owner_count * (uint32_t)((own_boot_id(core) >> 1) % own_links);
}

/* What the ring wants of the links to a member, as a peer that has none yet. A gateway needs no
 * links for the far end's readers. */
static struct link_peer wanted_peer(const struct worker_core *core, uint32_t member) {
    static const struct ring_member gateway = {.up_since = 1};
    const struct ring *ring = core->ring;
    bool is_gateway = core->config->gateway_id;
    if ((ring->self == RING_NOBODY && !is_gateway) || member == ring->self ||
        member >= ring->member_count)
        return (struct link_peer){0};
    const struct ring_member *self = is_gateway ? &gateway : &ring->members[ring->self];
    const struct ring_member *other = &ring->members[member];
    if (!self->up_since || !other->node_id || !other->up_since) return (struct link_peer){0};
    uint32_t other_owners = owners_count(other->workers);
    uint32_t stream_count = MAX_OF(core->owner_count, other_owners);
    uint32_t own_stated = MAX_OF(core->config->count, core->config->stated_count);
    uint32_t most_stated = MAX_OF(own_stated, (uint32_t)other->workers);
    uint32_t other_workers = is_gateway ? 0 : (uint32_t)(other->workers - other->absent_workers);
    return (struct link_peer){.boot_id = other->boot_id,
                              .address = other->address,
                              .self_address = self->address,
                              .up_since = other->up_since,
                              .self_up_since = self->up_since,
                              .stream_count = stream_count,
                              .link_count =
                                  MAX_OWNERS + MIN_OF(most_stated, (uint32_t)DATAPLANE_MAX_WORKERS),
                              .readers = list_readers(core->owner_count, core->config->count) |
                                         list_readers(other_owners, other_workers),
                              .read_number = choose_read_number(core, stream_count)};
}

static bool is_same_peer(const struct link_peer *a, const struct link_peer *b) {
    return a->boot_id == b->boot_id && a->up_since == b->up_since &&
           a->self_up_since == b->self_up_since && address_equal(&a->address, &b->address) &&
           address_equal(&a->self_address, &b->self_address);
}

static void replace_peer(struct link_set *set, struct link_peer *peer, struct link_peer wanted) {
    for (uint32_t number = 0; number < peer->link_count; number++)
        if (peer->links[number]) links_hang_up(set, peer->links[number]);
    free((void *)peer->links);
    *peer = wanted;
    if (peer->boot_id)
        peer->links = (struct link **)must_calloc(peer->link_count, sizeof(struct link *));
}

void links_follow_ring(struct link_set *set, bool all) {
    const struct ring *ring = set->core->ring;
    if (ring->member_count > set->peer_count) {
        set->peers = must_realloc(set->peers, ring->member_count, sizeof *set->peers);
        while (set->peer_count < ring->member_count)
            set->peers[set->peer_count++] = (struct link_peer){0};
    }
    for (uint16_t member = 0; member < set->peer_count; member++) {
        struct link_peer wanted = wanted_peer(set->core, member);
        if (all || !is_same_peer(&set->peers[member], &wanted))
            replace_peer(set, &set->peers[member], wanted);
    }
    for (struct link *link = LIST_FIRST(&set->all); all && link; link = LIST_NEXT(link, entry))
        if (link->state != LINK_CLOSED) links_hang_up(set, link);
    links_dial(set);
}
