#include "node/stats/advice.h"

enum { NAMES_SHOWN = 3 };

/* The nodes that have something in common. */
struct group {
    uint32_t count;
    const char *names[NAMES_SHOWN];
};

struct census {
    struct group by_state[NODE_BENCHED + 1];
    struct group lost_voters, unsurveyed, failing_disks;
    struct group obstructed; /* by the obstacle that the status names */
    uint32_t voters, live, holders;
};

static void add(struct group *group, const struct node_status *node) {
    if (group->count < NAMES_SHOWN) group->names[group->count] = node->profile.name;
    group->count++;
}

static struct census take_census(const struct cluster_snapshot *snapshot) {
    struct census census = {0};
    for (uint32_t i = 0; i < snapshot->status->node_count; i++) {
        const struct node_status *node = &snapshot->status->nodes[i];
        bool doubtful = node->state == NODE_DOWN || node->state == NODE_SUSPECT;
        add(&census.by_state[node->state], node);
        if (node->is_voter && (doubtful || node->state == NODE_JOINING))
            add(&census.lost_voters, node);
        if (snapshot->node_stats_count && !doubtful && !snapshot_node_stats(snapshot, node))
            add(&census.unsurveyed, node);
        if (node->disk_failing && node->state != NODE_DOWN) add(&census.failing_disks, node);
        if (node->obstacle && node->obstacle == snapshot->status->obstacle)
            add(&census.obstructed, node);
        census.voters += node->is_voter;
        census.live += node->state != NODE_DOWN;
        census.holders += node->planned > 0;
    }
    return census;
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
                               const struct census *census) {
    static const char *const predicates[] = {
        [OBSTACLE_VERSION] = "running with another version of the peer protocol. Run one release "
                             "on every node.",
        [OBSTACLE_KEY] = "running without this node's cluster key. Give every node the same "
                         "--key-file.",
        [OBSTACLE_UDP] = "running, and within reach of TCP but not of UDP. Let UDP pass both ways "
                         "on the peer port."};
    if (!advise_on(line, &census->obstructed, predicates[status->obstacle]))
        buffer_printf(line, "The node at %s is %s", address_format(&status->obstacle_address).text,
                      predicates[status->obstacle]);
}

static bool advise_on_disks(struct buffer *line, const struct census *census) {
    return advise_on(line, &census->failing_disks,
                     "unable to save to disk, and so to vote. Check the data directory; the log "
                     "there has the cause.");
}

static void advise_on_quorum(struct buffer *line, const struct census *census) {
    if (2 * census->lost_voters.count < census->voters || !census->voters) {
        if (advise_on_disks(line, census)) return;
        buffer_printf(line, "This node has no lease from a majority of the voters. If that lasts, "
                            "check TCP on the peer port, and the voters' disks and logs.");
        return;
    }
    put_subject(line, &census->lost_voters);
    buffer_printf(line,
                  " lost, which leaves %u of %u voters: no quorum. Restart them or mend the "
                  "network. If they are gone for good, `warmring recover` starts again, empty.",
                  census->voters - census->lost_voters.count, census->voters);
}

static bool advise_on_nodes(struct buffer *line, const struct cluster_snapshot *snapshot,
                            const struct census *census) {
    const struct group *in = census->by_state;
    bool healing = snapshot->status->state == CLUSTER_HEALING;
    return advise_on_disks(line, census) ||
           advise_on(line, &in[NODE_BENCHED],
                     "alive but taken out after a stall. Check CPU, swap and TCP between the "
                     "nodes on the peer port; the leader's log has the reason.") ||
           advise_on(line, &in[NODE_DOWN],
                     healing ? "down, and the others are rebuilding the lost copies. Stop no "
                               "other node until the state is ok."
                             : "down. Start what should run, and `warmring remove` what is gone "
                               "for good.") ||
           advise_on(line, &in[NODE_SUSPECT], "slow to answer. Check load and the network.") ||
           advise_on(line, &in[NODE_JOINING],
                     "not in the ring yet. If that lasts, the log there says why.") ||
           advise_on(line, &in[NODE_LEAVING], "handing over before an exit. Let that finish.") ||
           advise_on(line, &census->unsurveyed,
                     "alive but gave no figures in time. Check load, and TCP on the peer port.");
}

void advice_put(struct buffer *line, const struct cluster_snapshot *snapshot) {
    const struct cluster_status *status = snapshot->status;
    struct census census = take_census(snapshot);
    if (status->state == CLUSTER_STANDALONE) return;
    if (status->state == CLUSTER_FORMING && !status->obstacle && advise_on_disks(line, &census))
        return;
    if (status->obstacle)
        advise_on_obstacle(line, status, &census);
    else if (status->state == CLUSTER_FORMING)
        buffer_printf(line,
                      "Not in a cluster yet, with %u %s in sight. Start the others, and check "
                      "--join, --expect, the key, and UDP and TCP on the peer port.",
                      census.live, census.live == 1 ? "node" : "nodes");
    else if (status->state == CLUSTER_NO_QUORUM)
        advise_on_quorum(line, &census);
    else if (advise_on_nodes(line, snapshot, &census))
        return;
    else if (!census.holders)
        buffer_printf(line, "No node holds data. Add one with a weight, or undo a drain.");
    else if (status->state == CLUSTER_HEALING)
        buffer_printf(line, "Copies are moving into place. Stop no node until the state is ok.");
    else if (census.holders < status->settings.copies)
        buffer_printf(line,
                      "%u copies are wanted, and there are nodes for only %u. Add a node, or "
                      "lower the number with `warmring config --copies`.",
                      status->settings.copies, census.holders);
    else if (census.live == 2)
        buffer_printf(line, "Two nodes cannot outlive the loss of the one that votes. Add a "
                            "third; with --weight 0 it votes and holds nothing.");
    else
        advise_on(line, &census.by_state[NODE_DRAINED],
                  "drained, and safe to stop. `warmring drain --undo` refills a drained node.");
}
