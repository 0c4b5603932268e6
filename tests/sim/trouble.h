/* The rounds of trouble that swarm.h describes. Each leaves the cluster able to heal. */
#pragma once

#include "tests/sim/workload.h"

enum { SWARM_MOST_NODES = 9 };

enum trouble_kind {
    TROUBLE_KILL,
    TROUBLE_POWER_CUT,
    TROUBLE_PAUSE,
    TROUBLE_ISOLATE, /* the last of the simple ones, which cost no read */
    TROUBLE_LOSE_DISK,
    TROUBLE_WEDGE,
    TROUBLE_CUT_SOME,
    TROUBLE_RESET_LINKS,
    TROUBLE_STALL_LINKS,
    TROUBLE_BLOCK_UDP,
    TROUBLE_MOVE,
    TROUBLE_BAD_DISK, /* the last of those that strike one node */
    TROUBLE_SPLIT,
    TROUBLE_DEGRADE,
    TROUBLE_JOIN, /* the first of the planned ones */
    TROUBLE_LEAVE,
    TROUBLE_RESTART,
    TROUBLE_DRAIN,
    TROUBLE_SET_COPIES,
};

struct trouble {
    struct world *world;
    struct workload *workload;
    uint32_t kinds; /* a bit for each that is allowed */
    bool upgrades;  /* a node may come back with another release */
    bool moves;     /* a node may come back on another address */

    /* It holds copies and stays for the round, so that planned changes have somewhere to go. */
    struct node *anchor;
    bool drained[SWARM_MOST_NODES];
    uint32_t joins, lost_disks; /* in this round */
    bool hurries;               /* blows come, and crashed nodes return, within a lease */
};

void trouble_planned(struct trouble *trouble);
void trouble_bounded(struct trouble *trouble);
void trouble_wild(struct trouble *trouble);
void trouble_disaster(struct trouble *trouble);

/* Each node's directory is backed up at some moment of the rounds to come. */
void trouble_plan_backups(struct trouble *trouble);

/* All nodes but one may start again from those backups. */
void trouble_restore(struct trouble *trouble);
