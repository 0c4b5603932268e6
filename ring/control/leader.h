/* The leader's round. It puts one entry into the log at a time, and decides the next only when that
 * has been applied, so nothing is ever decided on a state that may not come about. */
#pragma once

#include "ring/control/admin_commands.h"
#include "ring/control/member_health.h"
#include "ring/control/rebuild.h"
#include "ring/control/upgrade.h"

/* A fill, and the member that says it is complete. */
struct reported_fill {
    struct fill_report fill;
    uint16_t reporter;
};

struct leader {
    const struct view *view;
    struct member_health health;
    struct rebuild rebuild;
    struct upgrade upgrade;
    struct command_inbox commands;
    ARRAY_OF(struct reported_fill) fills;
    uint64_t next_epoch_ms;
    bool may_place;    /* policy_place may have more to do */
    bool has_timeline; /* for the restarted voters that its majority now depends on */
};

/* Every node has one, and calls these three whether it leads or not. */
struct leader leader_begin(const struct view *view);
void leader_free(struct leader *leader);
void leader_follow_map(struct leader *leader);

/* Any node: passes its workers' fills and stalls to the leader. */
void leader_send_report(struct messenger *messenger, const struct data_report *report);

/* The rest are for the node that leads. Receiving returns whether a review is worth it now. */
void leader_take_office(struct leader *leader);
bool leader_receive(struct leader *leader, struct control_message *message);
void leader_review(struct leader *leader, bool has_lease);
