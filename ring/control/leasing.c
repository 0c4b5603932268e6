#include "ring/control/leasing.h"

#include "ring/control/timers.h"

enum {
    LEASE_EPOCH = CONTROL_BODY,
    LEASE_ASKED_MS = CONTROL_BODY + 1,
    LEASE_HOLDER_BOOT_ID = CONTROL_BODY + 2,
    LEASE_USED_KIB = CONTROL_BODY + 3,
    LEASE_LIMIT_KIB = CONTROL_BODY + 4,
    LEASE_NEVER_EVICTS = CONTROL_BODY + 5,
    LEASE_LENGTH_MS = CONTROL_BODY + 6,
};

/* A node that names no length asks for the longest, and remembers its grants for that long. */
static uint32_t get_length_ms(struct field fields) {
    uint32_t length_ms = map_u32(fields, LEASE_LENGTH_MS);
    return length_ms && length_ms < LEASE_LONGEST_MS ? length_ms : LEASE_LONGEST_MS;
}

struct leasing leasing_begin(struct messenger *messenger, const struct agent_host *host,
                             bool may_have_granted) {
    const struct view *view = messenger->view;
    uint64_t forgotten_ms = view_now_ms(view) + LEASE_MEMORY_MS(LEASE_LONGEST_MS) + 1;
    return (struct leasing){.view = view,
                            .messenger = messenger,
                            .host = host,
                            .quiet_until_ms = may_have_granted ? forgotten_ms : 0};
}

void leasing_free(struct leasing *leasing) {
    lease_free(&leasing->own);
    grants_free(&leasing->given);
}

static void publish_lease(struct leasing *leasing, uint64_t until_ms) {
    if (until_ms == leasing->until_ms) return;
    uint64_t now_ms = view_now_ms(leasing->view);
    CHECK(until_ms <= now_ms + LEASE_LONGEST_MS);
    if (until_ms > now_ms) leasing->in_touch_until_ms = now_ms + LEASE_LONGEST_MS;
    leasing->until_ms = until_ms;
    leasing->host->publish_lease(leasing->host->context, until_ms);
}

void leasing_revoke(struct leasing *leasing) {
    publish_lease(leasing, 0);
}

void leasing_note_new_ring(struct leasing *leasing) {
    leasing->ring_is_stale = true;
}

void leasing_note_new_leader(struct leasing *leasing) {
    leasing->told_epoch = 0;
}

void leasing_note_applied(struct leasing *leasing, uint32_t epoch) {
    lease_note_applied(&leasing->own, epoch);
}

static struct ring *build_ring(const struct view *view) {
    const struct cluster_map *map = view_map(view);
    const struct cluster_map *previous = view->fsm.previous;
    uint32_t vnodes = map->settings.vnodes;
    struct ring *ring = ring_create(vnodes, map->member_count, !previous);
    ring->cluster_id = view->generation.cluster_id;
    ring->cluster_uuid = view->generation.cluster_uuid;
    ring->generation = view->generation.number;
    ring->epoch = map->epoch;
    ring->copies = map->settings.copies;
    ring->max_value_bytes = map->settings.max_value_bytes;
    ring->feature_level = map->features.level;
    ring->hash_tag = map->settings.hash_tag;
    ring->self = view->self;
    for (uint16_t i = 0; i < map->member_count; i++) {
        const struct member *member = &map->members[i];
        const struct peer *peer = view_peer(view, member->node_id);
        ring->members[i] =
            (struct ring_member){.node_id = member->node_id,
                                 .boot_id = member->boot_id,
                                 .up_since = member->up_since,
                                 .zone_id = ring_zone_id(member->profile.zone),
                                 .workers = member->profile.workers,
                                 .absent_workers = member->profile.absent_workers,
                                 .has_resumed = member->profile.resumed_boot_id != 0};
        if (peer) ring->members[i].address = peer->gossip->address;
        ring->has_leaver |= member->up_since && member->leaving;
    }
    memcpy(ring->current, map->placements, vnodes * sizeof *ring->current);
    if (previous) memcpy(ring->previous, previous->placements, vnodes * sizeof *ring->previous);
    memcpy(ring->away, map->away, vnodes * sizeof *ring->away);
    return ring;
}

static void publish_ring(struct leasing *leasing) {
    const struct cluster_map *map = view_map(leasing->view);
    struct ring *ring = build_ring(leasing->view);
    leasing->host->publish_ring(leasing->host->context, ring);
    ring_drop(ring);
    leasing->ring_is_stale = false;
    /* New voters are asked now, so that their grants are here before they are needed. */
    leasing->has_new_voters |= !voter_set_equal(&map->voters, &leasing->own.active.voters);
    lease_note_published(&leasing->own, map->epoch, &map->voters);
}

/* As a holder */

static void ask(struct leasing *leasing, uint64_t voter, uint32_t epoch) {
    struct map_writer *message = messenger_begin(leasing->messenger, CONTROL_ASK, voter);
    const struct memory_use *memory = &leasing->view->node->memory;
    map_put_uint(message, LEASE_EPOCH, epoch);
    map_put_uint(message, LEASE_ASKED_MS, view_now_ms(leasing->view));
    map_put_uint(message, LEASE_LENGTH_MS, lease_wanted_ms(&leasing->own));
    map_put_uint(message, LEASE_USED_KIB, MIN_OF(memory->used_bytes >> 10, UINT32_MAX));
    map_put_uint(message, LEASE_LIMIT_KIB, MIN_OF(memory->limit_bytes >> 10, UINT32_MAX));
    map_put_uint(message, LEASE_NEVER_EVICTS, memory->never_evicts);
    messenger_send(leasing->messenger);
}

/* Asks the voters that the lease will soon rest on, those that it rests on now, and those that will
 * settle the epoch. */
static void ask_voters(struct leasing *leasing, uint32_t epoch) {
    const struct fsm *fsm = &leasing->view->fsm;
    const struct voter_set *active = &leasing->own.active.voters;
    const struct voter_set *latest = &fsm->current->voters;
    const struct voter_set *settling = &fsm_settled(fsm)->voters;
    for (uint32_t i = 0; i < latest->count; i++) ask(leasing, latest->ids[i], epoch);
    for (uint32_t i = 0; i < active->count; i++)
        if (!voter_set_includes(latest, active->ids[i])) ask(leasing, active->ids[i], epoch);
    for (uint32_t i = 0; i < settling->count; i++)
        if (!voter_set_includes(latest, settling->ids[i]) &&
            !voter_set_includes(active, settling->ids[i]))
            ask(leasing, settling->ids[i], epoch);
}

void leasing_release(struct leasing *leasing) {
    ask_voters(leasing, LEASE_RELEASED);
}

static void renew(struct leasing *leasing, bool is_beat) {
    uint64_t now_ms = view_now_ms(leasing->view);
    uint32_t old_epoch = leasing->own.active.epoch;
    publish_lease(leasing, lease_update(&leasing->own, now_ms));
    CHECK(leasing->own.active.epoch >= old_epoch);
    if (leasing->view->self == RING_NOBODY) return;
    if (!is_beat && !leasing->has_new_voters && leasing->own.active.epoch == old_epoch) return;
    leasing->has_new_voters = false;
    ask_voters(leasing, leasing->own.active.epoch);
}

static void take_grant(struct leasing *leasing, uint64_t voter, struct field fields) {
    uint32_t epoch = map_u32(fields, LEASE_EPOCH);
    uint64_t asked_ms = map_uint(fields, LEASE_ASKED_MS, INT64_MAX);
    uint32_t granted_ms = get_length_ms(fields);
    if (map_u64(fields, LEASE_HOLDER_BOOT_ID) == leasing->view->node->boot_id &&
        field_is_good(fields))
        lease_note_grant(&leasing->own, voter, epoch, asked_ms, granted_ms,
                         view_now_ms(leasing->view));
}

static void complain_if_refused(struct leasing *leasing, bool is_beat) {
    const struct view *view = leasing->view;
    uint64_t now_ms = view_now_ms(view);
    if (leasing_is_in_touch(leasing, now_ms) || !view->leader_id || !view_self(view))
        leasing->fine_ms = now_ms;
    if (!is_beat || now_ms < leasing->fine_ms + NO_LEASE_MS) return;
    messenger_begin(leasing->messenger, CONTROL_NO_LEASE, view->leader_id);
    messenger_send(leasing->messenger);
}

/* As a voter */

/* A deposed primary applies an epoch only once its writes have reached the copies, which may take
 * longer than a short lease. Settling sooner would fail them. A dead node does not ask. */
static void await_holder(struct leasing *leasing, const struct peer *holder) {
    const struct cluster_map *map = view_map(leasing->view);
    uint64_t now_ms = view_now_ms(leasing->view);
    if (leasing->awaited_epoch != map->epoch) {
        leasing->awaited_epoch = map->epoch;
        leasing->awaited_until_ms = now_ms + LEASE_CATCH_UP_MS;
    }
    uint32_t member = cluster_map_find(map, holder->gossip->node_id);
    if (member != RING_NOBODY && map->members[member].up_since)
        grants_prolong(&leasing->given, holder->contact.boot_id, map->epoch,
                       leasing->awaited_until_ms, now_ms);
}

static void grant(struct leasing *leasing, struct peer *holder, struct field fields) {
    const struct view *view = leasing->view;
    uint32_t holder_epoch = map_u32(fields, LEASE_EPOCH);
    uint64_t asked_ms = map_uint(fields, LEASE_ASKED_MS, INT64_MAX);
    uint32_t length_ms = get_length_ms(fields);
    holder->contact.asked_ms = view_now_ms(view);
    holder->contact.memory = (struct memory_use){(uint64_t)map_u32(fields, LEASE_USED_KIB) << 10,
                                                 (uint64_t)map_u32(fields, LEASE_LIMIT_KIB) << 10,
                                                 map_bool(fields, LEASE_NEVER_EVICTS)};
    if (!field_is_good(fields)) return;
    uint64_t boot_id = holder->contact.boot_id;
    uint32_t epoch = view_map(view)->epoch;
    grants_raise(&leasing->given, boot_id, holder_epoch);
    if (holder_epoch < epoch) await_holder(leasing, holder);
    /* An earlier boot may have helped to settle an epoch that this one has yet to apply. */
    if (!view->has_caught_up) return;
    if (holder_epoch == LEASE_RELEASED ||
        !grants_give(&leasing->given, boot_id, MAX_OF(epoch, holder_epoch), length_ms,
                     view_now_ms(view)))
        return;
    struct map_writer *message =
        messenger_begin(leasing->messenger, CONTROL_GRANT, holder->gossip->node_id);
    map_put_uint(message, LEASE_EPOCH, epoch);
    map_put_uint(message, LEASE_ASKED_MS, asked_ms);
    map_put_uint(message, LEASE_LENGTH_MS, length_ms);
    map_put_uint(message, LEASE_HOLDER_BOOT_ID, boot_id);
    messenger_send(leasing->messenger);
}

/* Tells the leader once no grant of this voter's supports an epoch before the unsettled one.
 * Returns when that will be, if it is still to come. */
static uint64_t tell_min_leased_epoch(struct leasing *leasing, bool is_beat) {
    const struct view *view = leasing->view;
    const struct cluster_map *previous = view->fsm.previous;
    uint32_t epoch = view_map(view)->epoch;
    if (!previous || !voter_set_includes(&previous->voters, view->node->id) ||
        (leasing->told_epoch == epoch && !is_beat))
        return UINT64_MAX;
    if (view_now_ms(view) < leasing->quiet_until_ms) return leasing->quiet_until_ms;
    uint64_t reached_ms = grants_reach_epoch_ms(&leasing->given, epoch);
    if (view_now_ms(view) < reached_ms) return reached_ms;
    leasing->told_epoch = epoch;
    messenger_send_number(leasing->messenger, CONTROL_MIN_LEASED_EPOCH, view->leader_id, epoch);
    return UINT64_MAX;
}

static bool take_min_leased_epoch(struct peer *voter, struct field fields) {
    uint32_t epoch = map_u32(fields, LEASE_EPOCH);
    if (epoch <= voter->contact.min_leased_epoch) return false;
    voter->contact.min_leased_epoch = epoch;
    return true;
}

uint64_t leasing_tick(struct leasing *leasing, bool is_beat) {
    CHECK(view_map(leasing->view));
    if (leasing->ring_is_stale) publish_ring(leasing);
    renew(leasing, is_beat);
    complain_if_refused(leasing, is_beat);
    return tell_min_leased_epoch(leasing, is_beat);
}

bool leasing_receive(struct leasing *leasing, struct control_message *message) {
    CHECK(view_map(leasing->view) && control_is_for_leases(message->kind));
    if (message->kind == CONTROL_MIN_LEASED_EPOCH)
        return take_min_leased_epoch(message->from, message->fields);
    if (message->kind == CONTROL_ASK)
        grant(leasing, message->from, message->fields);
    else
        take_grant(leasing, message->from->gossip->node_id, message->fields);
    return false;
}
