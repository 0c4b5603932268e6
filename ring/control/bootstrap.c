#include "ring/control/bootstrap.h"

#include "ring/control/timers.h"

#include <inttypes.h>

struct transition transition_to_found(const struct view *view, uint64_t cluster_id) {
    const struct generation *now = &view->generation;
    CHECK(cluster_id);
    return (struct transition){
        TRANSITION_FOUND,
        {now->cluster_uuid ? now->cluster_uuid : cluster_id, now->number + 1, cluster_id}};
}

struct transition transition_to_join(const struct view *view, struct generation generation) {
    if (view_map(view))
        log_line(view_logger(view), LOG_LEVEL_WARNING,
                 "the cluster was re-formed as %016" PRIx64
                 ": joining that, and dropping all items",
                 generation.cluster_id);
    else
        log_line(view_logger(view), LOG_LEVEL_INFO, "joining cluster %016" PRIx64,
                 generation.cluster_id);
    return (struct transition){TRANSITION_JOIN, generation};
}

static bool is_new(const struct peer *peer) {
    return peer_is_live(peer) && peer->meta.uninitialized && !peer->meta.leaving;
}

/* A new cluster starts with all the features that its founders know. */
static struct features founders_features(const struct view *view) {
    struct features common = view->node->config.profile.features;
    FOR_EACH_PEER (peer, view->node->swim)
        if (is_new(peer) && peer->meta.profile.features.level < common.level)
            common = peer->meta.profile.features;
    return common;
}

struct consensus_log bootstrap_first_log(const struct view *view) {
    const struct local_node *node = view->node;
    const struct cluster_map *old = view_map(view);
    struct fsm fsm = {.current = cluster_map_create(old ? &old->settings : &node->config.settings)};
    struct cluster_map *map = fsm.current;
    map->founded_s = (node->config.wall_offset_ms + node->now_ms) / 1000;
    /* Added to the epoch, it must not fall, even if this clock is behind the last founder's. */
    if (old) map->founded_s = MAX_OF(map->founded_s, old->founded_s + old->epoch);
    map->copies_ordered = old && old->copies_ordered;
    map->value_limit_ordered = old && old->value_limit_ordered;
    map->features = old ? old->features : founders_features(view);
    map->voters = (struct voter_set){1, {node->id}};
    cluster_map_grow(map);
    map->members[0] = (struct member){
        .node_id = node->id, .boot_id = node->boot_id, .profile = node->config.profile};
    struct buffer state = {0};
    fsm_put(&state, &fsm);
    struct consensus_log log = consensus_log_found(node->id, &state);
    buffer_free(&state);
    fsm_free(&fsm);
    return log;
}

static const struct view *view_of(const struct bootstrap *bootstrap) {
    return bootstrap->messenger->view;
}

static const struct bootstrap_promise *own_promise(const struct bootstrap *bootstrap) {
    return &bootstrap->persistence->identity.promise;
}

/* A live member of the cluster that this node has begun to join or found, or else of one that
 * --join leads to. Any other cluster is calling an address that one of its nodes once had. */
static const struct peer *find_member(const struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    const struct peer *best = NULL;
    uint64_t passed_over = 0;
    FOR_EACH_PEER (peer, view->node->swim) {
        uint64_t uuid = peer->meta.generation.cluster_uuid;
        if (!peer_is_live(peer) || peer->meta.uninitialized ||
            peer->gossip->node_id == view->node->id ||
            uuid == bootstrap->persistence->identity.left_cluster || uuid == passed_over)
            continue;
        if (uuid == view->generation.cluster_uuid || uuid == own_promise(bootstrap)->cluster_id)
            return peer;
        if (best) continue;
        if (join_list_leads_to(bootstrap->join_list, uuid))
            best = peer;
        else
            passed_over = uuid;
    }
    return best;
}

static bool may_found(const struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    return !view_map(view) && !view->leader_id && !view->node->is_leaving &&
           !find_member(bootstrap) && join_list_is_new(bootstrap->join_list);
}

static void set_promise(struct bootstrap *bootstrap, struct bootstrap_promise promise) {
    persistence_set_promise(bootstrap->persistence, promise);
    bootstrap->attempt = bootstrap->next_send_ms = 0;
}

static bool take_invitation(struct bootstrap *bootstrap, const struct peer *founder,
                            uint64_t cluster_id) {
    uint64_t founder_id = founder->gossip->node_id;
    bool yields = !bootstrap->attempt || founder_id < view_of(bootstrap)->node->id;
    if (own_promise(bootstrap)->cluster_id || !yields || !may_found(bootstrap)) return false;
    struct bootstrap_promise promise = {.cluster_id = cluster_id, .founder_id = founder_id};
    memcpy(promise.founder_name, founder->meta.profile.name, sizeof promise.founder_name);
    set_promise(bootstrap, promise);
    return true;
}

bool bootstrap_receive(struct bootstrap *bootstrap, struct control_message *message) {
    CHECK(control_is_for_bootstrap(message->kind));
    uint64_t cluster_id = map_u64(message->fields, CONTROL_BODY);
    if (!cluster_id || view_map(view_of(bootstrap))) return false;
    if (message->kind == CONTROL_INVITE)
        return take_invitation(bootstrap, message->from, cluster_id);
    if (message->kind == CONTROL_RELEASE) {
        if (own_promise(bootstrap)->cluster_id != cluster_id) return false;
        set_promise(bootstrap, (struct bootstrap_promise){0});
        return true;
    }
    if (cluster_id == bootstrap->attempt) {
        message->from->contact.promised_to = cluster_id;
        return true;
    }
    messenger_send_number(bootstrap->messenger, CONTROL_RELEASE, message->from->gossip->node_id,
                          cluster_id);
    return false;
}

static bool send_is_due(struct bootstrap *bootstrap) {
    uint64_t now_ms = view_now_ms(view_of(bootstrap));
    if (now_ms < bootstrap->next_send_ms) return false;
    bootstrap->next_send_ms = now_ms + INVITE_RESEND_MS;
    return true;
}

static void keep_promise(struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    const struct bootstrap_promise *promise = own_promise(bootstrap);
    if (peers_have_replaced(view->node->swim, view->generation.cluster_uuid, promise->founder_id,
                            promise->founder_name))
        set_promise(bootstrap, (struct bootstrap_promise){0});
    else if (bootstrap->persistence->durable.promise.cluster_id == promise->cluster_id &&
             send_is_due(bootstrap))
        messenger_send_number(bootstrap->messenger, CONTROL_PROMISE, promise->founder_id,
                              promise->cluster_id);
}

static uint32_t count_new(const struct view *view) {
    uint32_t count = 0;
    FOR_EACH_PEER (peer, view->node->swim) count += is_new(peer);
    return count;
}

static bool should_invite(const struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    FOR_EACH_PEER (peer, view->node->swim)
        if (is_new(peer) && peer->meta.expect)
            return peer->gossip->node_id == view->node->id &&
                   count_new(view) >= view->node->config.expect && may_found(bootstrap);
    return false;
}

/* Returns whether there are enough. One must be from a --join address, or that would not lead the
 * other nodes to the new cluster. */
static bool collect_promises(struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    if (!bootstrap->attempt) {
        bootstrap->attempt = view_draw_id(view);
        bootstrap->next_send_ms = 0;
    }
    bool is_due = send_is_due(bootstrap);
    uint32_t promises = 0;
    bool a_seed_is_new = false;
    bool a_seed_has_promised = false;
    FOR_EACH_PEER (peer, view->node->swim) {
        uint64_t id = peer->gossip->node_id;
        bool has_promised = id == view->node->id || peer->contact.promised_to == bootstrap->attempt;
        bool is_seed = is_new(peer) && join_list_includes(bootstrap->join_list, id);
        promises += has_promised;
        a_seed_is_new |= is_seed;
        a_seed_has_promised |= is_seed && has_promised;
        if (!has_promised && is_due && is_new(peer))
            messenger_send_number(bootstrap->messenger, CONTROL_INVITE, id, bootstrap->attempt);
    }
    return promises >= view->node->config.expect && a_seed_has_promised == a_seed_is_new;
}

static void log_waiting(struct bootstrap *bootstrap, const struct peer *member) {
    const struct view *view = view_of(bootstrap);
    const struct logger *logger = view_logger(view);
    uint32_t expect = view->node->config.expect;
    if (view_now_ms(view) < MAX_OF(view->node->started_ms, view->led_ms) + WAITING_LOG_MS ||
        !log_is_due(&bootstrap->next_log_ms, view_now_ms(view)))
        return;
    if (member)
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting to join the cluster of %s, which has no leader that reaches this node",
                 member->meta.profile.name);
    else if (own_promise(bootstrap)->cluster_id)
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting for %s, which began to found the cluster: start it again, or run "
                 "`warmring recover` here if it is gone for good",
                 own_promise(bootstrap)->founder_name);
    else if (expect && !join_list_is_new(bootstrap->join_list))
        log_line(logger, LOG_LEVEL_INFO,
                 "waiting to found a cluster: a --join address is yet to be tried, or is in one");
    else if (expect)
        log_line(logger, LOG_LEVEL_INFO, "waiting to found a cluster: %u of %u new nodes have met",
                 count_new(view), expect);
    else
        log_line(logger, LOG_LEVEL_WARNING,
                 "waiting to join: no --join address is in a cluster; to found one, give --expect");
}

struct transition bootstrap_review(struct bootstrap *bootstrap) {
    const struct view *view = view_of(bootstrap);
    CHECK(!view_map(view));
    const struct peer *member = find_member(bootstrap);
    if (member && !view->leader_id &&
        (member->meta.generation.cluster_uuid != view->generation.cluster_uuid ||
         generation_succeeds(&member->meta.generation, &view->generation)))
        return transition_to_join(view, member->meta.generation);
    if (own_promise(bootstrap)->cluster_id) {
        keep_promise(bootstrap);
    } else if (!should_invite(bootstrap)) {
        bootstrap_end_attempt(bootstrap);
    } else if (collect_promises(bootstrap)) {
        log_line(view_logger(view), LOG_LEVEL_INFO,
                 "founding cluster %016" PRIx64 ": --expect %u is met", bootstrap->attempt,
                 view->node->config.expect);
        return transition_to_found(view, bootstrap->attempt);
    }
    log_waiting(bootstrap, member);
    return (struct transition){0};
}
