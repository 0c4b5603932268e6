#include "ring/control/recovery.h"

#include "ring/control/rollback.h"
#include "ring/control/timers.h"

#include <inttypes.h>
#include <stdio.h>

void recovery_free(struct recovery *recovery) {
    array_free(&recovery->names_in_other);
}

void recovery_excuse_pause(struct recovery *recovery) {
    recovery->action_ms = view_now_ms(recovery->view);
}

static struct name_sighting *find_sighting(const struct recovery *recovery, uint64_t member_id) {
    ARRAY_FOR_EACH (sighting, &recovery->names_in_other)
        if (sighting->member_id == member_id) return sighting;
    return NULL;
}

static void note_name_in_other_cluster(struct recovery *recovery, uint64_t member_id) {
    struct name_sighting sighting = {member_id, view_now_ms(recovery->view)};
    struct name_sighting *known = find_sighting(recovery, member_id);
    if (known)
        *known = sighting;
    else
        array_push(&recovery->names_in_other, sighting);
}

void recovery_note_stranger(struct recovery *recovery, const struct swim_member *stranger) {
    const struct view *view = recovery->view;
    struct node_meta meta;
    if (!view_map(view) || stranger->state >= SWIM_DEAD ||
        !node_meta_decode(stranger->payload, stranger->payload_size, &meta) || meta.uninitialized)
        return;
    /* A node may move only to a cluster that its own --join leads to. */
    if (meta.generation.cluster_uuid != recovery->persistence->identity.left_cluster &&
        join_list_includes(recovery->join_list, stranger->node_id))
        recovery->other_cluster = meta.generation;
    uint16_t index = cluster_map_find_name(view_map(view), meta.profile.name);
    if (strcmp(meta.profile.name, view->node->config.profile.name) == 0)
        recovery->name_conflict_ms = view_now_ms(view);
    else if (index != RING_NOBODY &&
             meta.generation.cluster_uuid == recovery->other_cluster.cluster_uuid)
        note_name_in_other_cluster(recovery, view_map(view)->members[index].node_id);
    if (log_is_due(&recovery->next_log_ms, view_now_ms(view)))
        log_line(view_logger(view), LOG_LEVEL_WARNING,
                 "ignoring %s at %s: it is in another cluster (to move a node between clusters, "
                 "empty its data directory)",
                 meta.profile.name, address_format(&stranger->address).text);
}

/* The ways in which a voter can be gone */

typedef bool member_test(const struct recovery *recovery, const struct member *member);

static bool is_dead(const struct recovery *recovery, const struct member *member) {
    return !peer_is_live(view_peer(recovery->view, member->node_id));
}

static bool is_replaced(const struct recovery *recovery, const struct member *member) {
    const struct view *view = recovery->view;
    return peers_have_replaced(view->node->swim, view->generation.cluster_uuid, member->node_id,
                               member->profile.name);
}

static bool has_forgotten(const struct recovery *recovery, const struct member *member) {
    return is_replaced(recovery, member) ||
           rollback_has_lost_commits(recovery->view, member->node_id);
}

static bool is_recent(const struct recovery *recovery, uint64_t seen_ms) {
    return seen_ms && view_now_ms(recovery->view) < seen_ms + OTHER_CLUSTER_MEMORY_MS;
}

static bool is_in_other_cluster(const struct recovery *recovery, const struct member *member) {
    const struct name_sighting *sighting = find_sighting(recovery, member->node_id);
    return sighting && is_recent(recovery, sighting->seen_ms) && is_dead(recovery, member);
}

static uint32_t count_left(const struct recovery *recovery, const struct voter_set *voters,
                           member_test *is_gone) {
    const struct cluster_map *map = view_map(recovery->view);
    uint32_t left = voters->count;
    for (uint32_t i = 0; i < voters->count; i++) {
        uint16_t index = cluster_map_find(map, voters->ids[i]);
        left -= index != RING_NOBODY && is_gone(recovery, &map->members[index]);
    }
    return left;
}

/* Whether so many voters are gone that Raft can never commit, or an epoch never settle. */
static bool quorum_is_lost(const struct recovery *recovery, member_test *is_gone) {
    struct voter_set voters = consensus_voters(recovery->view->consensus);
    const struct voter_set *settling = &fsm_settled(&recovery->view->fsm)->voters;
    return count_left(recovery, &voters, is_gone) < voter_set_majority(&voters) ||
           count_left(recovery, settling, is_gone) < voter_set_blocking(settling);
}

/* A committed entry was on a majority of the voters, so it is no mere lag if a majority lack it. */
static bool was_rolled_back(const struct recovery *recovery) {
    struct voter_set voters = consensus_voters(recovery->view->consensus);
    return count_left(recovery, &voters, has_forgotten) < voter_set_blocking(&voters);
}

/* Deciding */

/* This node may know only old voters. So nobody in reach may have a quorum or a later log, and most
 * of the members that it knows must be accounted for. Of equal logs, the lowest node id decides. */
static bool knows_best(const struct recovery *recovery) {
    const struct view *view = recovery->view;
    const struct node_meta *own = &view_peer(view, view->node->id)->meta;
    FOR_EACH_PEER (peer, view->node->swim) {
        const struct node_meta *meta = &peer->meta;
        if (!peer_is_live(peer) || meta->generation.cluster_uuid != own->generation.cluster_uuid)
            continue;
        bool is_ahead = log_position_precedes(own->last, meta->last) ||
                        (!log_position_precedes(meta->last, own->last) &&
                         peer->gossip->node_id < view->node->id);
        if (!meta->no_quorum || is_ahead) return false;
    }
    uint32_t accounted = 0;
    uint32_t missing = 0;
    for (uint16_t i = 0; i < view_map(view)->member_count; i++) {
        const struct member *member = &view_map(view)->members[i];
        if (!member->node_id) continue;
        if (!is_dead(recovery, member) || is_replaced(recovery, member))
            accounted++;
        else
            missing += member->up_since != 0;
    }
    return accounted > missing;
}

static enum recovery_action choose_action(const struct recovery *recovery,
                                          enum divergence divergence) {
    if (!view_lacks_quorum(recovery->view) || recovery->view->node->is_leaving)
        return RECOVERY_NONE;
    /* The replacements founded a cluster before they heard of this node. If that has a node of this
     * one's name as well, it is some other cluster that merely uses the same names. */
    if (quorum_is_lost(recovery, is_in_other_cluster) &&
        !is_recent(recovery, recovery->name_conflict_ms))
        return RECOVERY_MOVE;
    if (divergence) return RECOVERY_AFTER_RESTORE;
    if (quorum_is_lost(recovery, is_replaced) && knows_best(recovery)) return RECOVERY_AFTER_WIPE;
    return was_rolled_back(recovery) && knows_best(recovery) ? RECOVERY_AFTER_RESTORE
                                                             : RECOVERY_NONE;
}

static struct transition reform(const struct view *view, const char *reason) {
    uint64_t cluster_id = view_draw_id(view);
    log_line(view_logger(view), LOG_LEVEL_WARNING,
             "re-forming the cluster, empty, as %016" PRIx64 ": %s", cluster_id, reason);
    return transition_to_found(view, cluster_id);
}

struct transition recovery_review(struct recovery *recovery) {
    const struct view *view = recovery->view;
    CHECK(view_map(view));
    /* If this boot has served, each history may hold values that the other has replaced. If not,
     * it holds nothing, and its saved history can give way to the one that is running. */
    enum divergence divergence = rollback_find_divergence(view);
    if (divergence && view->has_caught_up)
        return reform(view, "some voters started from older copies of their data directories, and "
                            "the cluster had two histories");
    if (divergence == DIVERGED_FROM_LEADER) {
        log_line(view_logger(view), LOG_LEVEL_WARNING,
                 "the cluster went on from older copies of its data directories: dropping this "
                 "node's saved history, and joining it again");
        return (struct transition){TRANSITION_JOIN, view->generation};
    }

    enum recovery_action action = choose_action(recovery, divergence);
    if (action != recovery->action) recovery->action_ms = view_now_ms(view);
    recovery->action = action;
    if (!action || view_now_ms(view) < recovery->action_ms + RECOVERY_WAIT_MS)
        return (struct transition){0};
    if (action == RECOVERY_AFTER_WIPE)
        return reform(view, "most voters came back with empty data directories");
    if (action == RECOVERY_AFTER_RESTORE)
        return reform(view, "most voters came back with older copies of their data directories");
    persistence_leave_cluster(recovery->persistence);
    return transition_to_join(view, recovery->other_cluster);
}

/* An operator's recovery */

static bool obstacle_objects(const struct recovery *recovery, char *refusal, size_t capacity) {
    static const char *const causes[] = {
        [OBSTACLE_VERSION] =
            "speaks another version of the peer protocol: run one release everywhere",
        [OBSTACLE_KEY] = "does not share this node's cluster key: check --key-file",
        [OBSTACLE_UDP] = "answers only over TCP: let UDP pass on the peer port"};
    enum obstacle obstacle;
    const struct address *peer = obstacles_find(recovery->join_list->obstacles, &obstacle);
    if (peer)
        (void)snprintf(refusal, capacity,
                       "that could make two clusters, since the node at %s is running. It %s",
                       address_format(peer).text, causes[obstacle]);
    return peer != NULL;
}

/* A suspect is passed over, because a node that has just died still seems to have a quorum. */
static bool member_objects(const struct view *view, char *refusal, size_t capacity) {
    FOR_EACH_PEER (peer, view->node->swim) {
        const struct node_meta *meta = &peer->meta;
        if (peer->gossip->node_id == view->node->id || peer->gossip->state != SWIM_ALIVE ||
            meta->uninitialized || meta->generation.cluster_uuid != view->generation.cluster_uuid)
            continue;
        if (!meta->no_quorum)
            (void)snprintf(refusal, capacity,
                           "%s still has a quorum: check TCP to and from this node's peer port",
                           meta->profile.name);
        else if (!view_map(view))
            (void)snprintf(refusal, capacity,
                           "this node has not joined yet: run this against %s, which has the "
                           "cluster's settings",
                           meta->profile.name);
        else
            continue;
        return true;
    }
    return false;
}

static struct transition refuse(char *refusal, size_t capacity, const char *reason) {
    (void)snprintf(refusal, capacity, "%s", reason);
    return (struct transition){0};
}

struct transition recovery_force(const struct recovery *recovery, bool has_lease, char *refusal,
                                 size_t capacity) {
    const struct view *view = recovery->view;
    if (obstacle_objects(recovery, refusal, capacity)) return (struct transition){0};
    if (!view->generation.cluster_uuid && !recovery->persistence->identity.promise.cluster_id)
        return refuse(refusal, capacity,
                      "this node has never been in a cluster: check --join and --expect");
    if (!view_lacks_quorum(view))
        return refuse(refusal, capacity, "the cluster has not lost its quorum");
    if (member_objects(view, refusal, capacity)) return (struct transition){0};
    /* In the middle of a change of voters, a lease can outlast the quorum for good. */
    if (has_lease && !quorum_is_lost(recovery, is_dead))
        return refuse(refusal, capacity,
                      "this node has a lease, so a quorum of the voters is running: check their "
                      "disks, and TCP on the peer port");
    return reform(view, "an operator asked for recovery");
}
