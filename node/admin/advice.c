#include "node/admin/advice.h"

#include <inttypes.h>

enum { NAMES_SHOWN = 3 };

/* The nodes that have something in common. */
struct group {
    uint32_t count;
    const char *names[NAMES_SHOWN];
};

struct node_groups {
    struct group by_state[NODE_BENCHED + 1];
    struct group lost_voters, without_stats, failing_disks, failing_tiers, awaited;
    struct group obstructed; /* by the obstacle that the status names */
    uint32_t voters, live, holders;
};

static void add(struct group *group, const struct node_status *node) {
    if (group->count < NAMES_SHOWN) group->names[group->count] = node->profile.name;
    group->count++;
}

static struct node_groups group_nodes(const struct cluster_snapshot *snapshot) {
    struct node_groups groups = {0};
    for (uint32_t i = 0; i < snapshot->status->node_count; i++) {
        const struct node_status *node = &snapshot->status->nodes[i];
        bool doubtful = node->state == NODE_DOWN || node->state == NODE_SUSPECT;
        add(&groups.by_state[node->state], node);
        if (node->is_voter && (doubtful || node->state == NODE_JOINING))
            add(&groups.lost_voters, node);
        const struct node_stats *known = snapshot_node_stats(snapshot, node);
        if (snapshot->node_stats_count && !doubtful && !known) add(&groups.without_stats, node);
        if (known && known->stats.values[STAT_EXTSTORE_FILES_FAILING])
            add(&groups.failing_tiers, node);
        if (node->disk_failing && node->state != NODE_DOWN) add(&groups.failing_disks, node);
        if (node->obstacle && node->obstacle == snapshot->status->obstacle)
            add(&groups.obstructed, node);
        if (node->is_awaited && node->state == NODE_DOWN) add(&groups.awaited, node);
        groups.voters += node->is_voter;
        groups.live += node->state != NODE_DOWN;
        groups.holders += node->planned > 0;
    }
    return groups;
}

/* "a is", "a and b are", "a, b, c and 2 more are". */
static void put_subject(struct buffer *line, const struct group *group) {
    uint32_t shown = MIN_OF(group->count, NAMES_SHOWN);
    for (uint32_t i = 0; i < shown; i++)
        buffer_printf(line, "%s%s",
                      !i                      ? ""
                      : i + 1 == group->count ? " and "
                                              : ", ",
                      group->names[i]);
    if (shown < group->count) buffer_printf(line, " and %u more", group->count - shown);
    buffer_printf(line, group->count == 1 ? " is" : " are");
}

static bool advise_on(struct buffer *line, const struct group *group, const char *predicate) {
    if (!group->count) return false;
    put_subject(line, group);
    buffer_printf(line, " %s", predicate);
    return true;
}

/* Such peers are not lost, and may be serving, so this must come before any talk of recovery. */
static void advise_on_obstacle(struct buffer *line, const struct cluster_status *status,
                               const struct node_groups *groups) {
    static const char *const predicates[] = {
        [OBSTACLE_VERSION] = "running with another version of the peer protocol. Run one release "
                             "on every node.",
        [OBSTACLE_KEY] = "running without this node's cluster key. Give every node the same "
                         "--key-file.",
        [OBSTACLE_UDP] = "running, and within reach of TCP but not of UDP. Let UDP pass both ways "
                         "on the peer port."};
    if (!advise_on(line, &groups->obstructed, predicates[status->obstacle]))
        buffer_printf(line, "The node at %s is %s", address_format(&status->obstacle_address).text,
                      predicates[status->obstacle]);
}

static bool advise_on_disks(struct buffer *line, const struct node_groups *groups) {
    return advise_on(line, &groups->failing_disks,
                     "unable to save to disk, and so to vote. Check the data directory; the log "
                     "there has the cause.");
}

static bool advise_on_tiers(struct buffer *line, const struct node_groups *groups) {
    return advise_on(line, &groups->failing_tiers,
                     "going on from memory, since a disk of ext_path fails or hangs. The log there "
                     "has the cause.");
}

static void advise_on_quorum(struct buffer *line, const struct node_groups *groups) {
    if (2 * groups->lost_voters.count < groups->voters || !groups->voters) {
        if (advise_on_disks(line, groups)) return;
        buffer_printf(line, "This node has no lease from a majority of the voters. If that lasts, "
                            "check TCP on the peer port, and the voters' disks and logs.");
        return;
    }
    put_subject(line, &groups->lost_voters);
    buffer_printf(line,
                  " lost, which leaves %u of %u voters: no quorum. Restart them or mend the "
                  "network. If they are gone for good, `warmring recover` starts again, empty.",
                  groups->voters - groups->lost_voters.count, groups->voters);
}

static bool has_node_without_evictions(const struct cluster_snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->node_stats_count; i++)
        if (snapshot->node_stats[i].stats.values[STAT_EVICTIONS_DISABLED]) return true;
    return false;
}

static bool advise_on_waiting(struct buffer *line, const struct cluster_snapshot *snapshot,
                              const struct node_groups *groups) {
    if (!advise_on(line, &groups->awaited,
                   "down, and the others have no room for the lost copies. "))
        return false;
    if (has_node_without_evictions(snapshot))
        buffer_printf(line,
                      "With -M they wait until there is. Start what should run, or add a node.");
    else
        buffer_printf(line,
                      "They wait %" PRIu64
                      " s more before they evict to rebuild them. Start what should run; "
                      "`warmring remove` ends the wait.",
                      snapshot_awaited(snapshot).wait_left_s);
    buffer_printf(line, " Stop no other node.");
    return true;
}

static void advise_on_upgrade(struct buffer *line, const struct cluster_status *status) {
    if (status->upgrade == UPGRADE_MIXED)
        buffer_printf(
            line,
            "The nodes run different releases. Restart them one at a time with the same one.");
    else
        buffer_printf(line,
                      "The upgrade can be rolled back for %" PRIu64
                      " s more. `warmring config --finish-upgrade` ends it now.",
                      seconds_left(status->upgrade_left_ms));
}

static bool advise_on_nodes(struct buffer *line, const struct cluster_snapshot *snapshot,
                            const struct node_groups *groups) {
    const struct group *in = groups->by_state;
    bool healing = snapshot->status->state == CLUSTER_HEALING;
    return advise_on_disks(line, groups) ||
           advise_on(line, &in[NODE_BENCHED],
                     "alive but taken out after a stall. Check CPU, swap and TCP between the "
                     "nodes on the peer port; the leader's log has the reason.") ||
           advise_on_waiting(line, snapshot, groups) ||
           advise_on(line, &in[NODE_DOWN],
                     healing ? "down, and the others are rebuilding the lost copies. Stop no "
                               "other node until the state is ok."
                             : "down. Start what should run, and `warmring remove` what is gone "
                               "for good.") ||
           advise_on_tiers(line, groups) ||
           advise_on(line, &in[NODE_SUSPECT], "slow to answer. Check load and the network.") ||
           advise_on(line, &in[NODE_JOINING],
                     "not in the ring yet. If that lasts, the log there says why.") ||
           advise_on(line, &in[NODE_LEAVING], "handing over before an exit. Let that finish.") ||
           advise_on(line, &groups->without_stats,
                     "alive but gave no figures in time. Check load, and TCP on the peer port.");
}

void advice_put(struct buffer *line, const struct cluster_snapshot *snapshot) {
    const struct cluster_status *status = snapshot->status;
    struct node_groups groups = group_nodes(snapshot);
    if (status->state == CLUSTER_STANDALONE) {
        advise_on_tiers(line, &groups);
        return;
    }
    if (status->state == CLUSTER_FORMING && !status->obstacle && advise_on_disks(line, &groups))
        return;
    if (status->obstacle)
        advise_on_obstacle(line, status, &groups);
    else if (status->state == CLUSTER_FORMING)
        buffer_printf(line,
                      "Not in a cluster yet, with %u %s in sight. Start the others, and check "
                      "--join, --expect, the key, and UDP and TCP on the peer port.",
                      groups.live, groups.live == 1 ? "node" : "nodes");
    else if (status->state == CLUSTER_NO_QUORUM)
        advise_on_quorum(line, &groups);
    else if (advise_on_nodes(line, snapshot, &groups))
        return;
    else if (!groups.holders)
        buffer_printf(line, "No node holds data. Add one with a weight, or undo a drain.");
    else if (status->state == CLUSTER_HEALING)
        buffer_printf(line, "Copies are moving into place. Stop no node until the state is ok.");
    else if (status->upgrade)
        advise_on_upgrade(line, status);
    else if (groups.holders < status->settings.copies)
        buffer_printf(line,
                      "%u copies are wanted, and there are nodes for only %u. Add a node, or "
                      "lower the number with `warmring config --copies`.",
                      status->settings.copies, groups.holders);
    else if (groups.live == 2)
        buffer_printf(line, "Two nodes cannot outlive the loss of the one that votes. Add a "
                            "third; with --weight 0 it votes and holds nothing.");
    else
        advise_on(line, &groups.by_state[NODE_DRAINED],
                  "drained, and safe to stop. `warmring drain --undo` refills a drained node.");
}
