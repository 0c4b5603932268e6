/* What a cluster does about directories that were put back to an older copy, as from a snapshot.
 *
 * Such a voter has forgotten entries and votes, and looks like any other that has restarted. So
 * until a boot has caught up with the log, it helps to elect only a candidate that has all that any
 * node in reach knows to be committed. That prevents a second history, unless every node that knew
 * better is out of reach. Timelines (timelines.h) then tell the histories apart when they meet. */
#include "ring/control_state.h"

/* After a start, for the nodes that ran on to greet this one, even if no --join address is theirs.
 */
enum { MEET_MS = 1000 };

static bool is_fellow(const struct control *control, const struct peer *peer) {
    return peer_is_live(peer) && peer->node_id != control->identity.node_id &&
           peer->card.lineage.cluster_id == control->identity.lineage.cluster_id;
}

bool rollback_may_elect(const struct control *control, struct log_position candidate) {
    bool has_led = control->era.lead.since_ms != 0;
    if (control->era.lease.may_grant || has_led) return true;
    if (control->now_ms < control->started_ms + MEET_MS ||
        !control->host.seeds_are_tried(control->host.context))
        return false;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (!is_fellow(control, peer) || peer->card.blank) continue;
        if (!peer->card.leaderless || log_position_precedes(candidate, peer->card.committed))
            return false;
    }
    return true;
}

bool rollback_needs_timeline(const struct control *control, const struct voters *voters) {
    const struct layout *layout = control->era.ledger.current;
    uint32_t continuing = 0;
    uint32_t restarted = 0;
    for (uint32_t i = 0; i < voters->count; i++) {
        uint64_t id = voters->ids[i];
        uint16_t index = layout_find(layout, id);
        if (index == RING_NOBODY || !verdicts_hears(control, id)) continue;
        uint64_t boot_id = id == control->identity.node_id
                               ? control->config.boot_id
                               : census_find(&control->census, id)->contact.boot_id;
        *(boot_id == layout->members[index].boot_id ? &continuing : &restarted) += 1;
    }
    return restarted && continuing < voters_majority(voters);
}

bool rollback_has_lost_commits(const struct control *control, uint64_t voter_id) {
    const struct peer *peer = census_find(&control->census, voter_id);
    struct log_position committed = journal_committed(consensus_journal(control->era.consensus));
    return is_fellow(control, peer) && peer->card.leaderless &&
           log_position_precedes(peer->card.last, committed);
}

bool rollback_diverges_from(const struct control *control, const struct timelines *timelines,
                            uint32_t epoch) {
    const struct ledger *ledger = &control->era.ledger;
    return ledger->current &&
           timelines_diverge(&ledger->timelines, ledger->current->epoch, timelines, epoch);
}

enum divergence rollback_find_divergence(const struct control *control) {
    if (consensus_has_diverged(control->era.consensus)) return DIVERGED_FROM_LEADER;
    enum divergence found = DIVERGED_FROM_NOBODY;
    for (uint32_t i = 0; i < control->census.count; i++) {
        const struct peer *peer = &control->census.peers[i];
        if (!is_fellow(control, peer) || !rollback_diverges_from(control, &peer->card.timelines, 0))
            continue;
        if (!peer->card.leaderless) return DIVERGED_FROM_LEADER;
        found = DIVERGED_FROM_PEER;
    }
    return found;
}
