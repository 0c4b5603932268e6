/* Every timer of the control plane, and the inequalities that it relies on.
 *
 * Those of gossip, Raft and leases belong to their modules, and are only compared here. */
#pragma once

#include "membership/swim.h"
#include "ring/lease/lease.h"
#include "ring/raft/consensus.h"

/* Having a quorum. */
enum {
    NO_QUORUM_MS = 1000, /* without a leader for this long, a node has no quorum */
    UNSETTLED_MS = 5000, /* nor has it with an epoch that takes longer to settle */
    PAUSE_MS = 1000,     /* a beat that is so late means that this process was stopped */
    DISTRUST_MS = 3000,  /* after either, live nodes have this long to refute their deaths */
};

/* The leader. */
enum {
    EPOCH_GAP_MS = 25,         /* between epochs that only move copies, so that fills are batched */
    FOUNDERS_WAIT_MS = 1000,   /* how long the first epoch waits for all the founders */
    DEAD_RETRY_MS = 250,       /* between Raft messages to a node that seems dead */
    SOLE_VOTER_DELAY_MS = 250, /* before all votes but one are taken */
};

/* Full caches, and upgrades. */
enum {
    REBUILD_CHECK_MS = 1000, /* between looks at whether an awaited member's copies would fit */
    UPGRADE_WAIT_MS = 60 * 60 * 1000,
};

/* The health of members. */
enum {
    HEARD_MS = 300,        /* how long a follower's answer shows that it is alive */
    ANSWER_MS = 125,       /* and how long it outweighs gossip's word that it is dead */
    MISSED_ASK_MS = 75,    /* a voter probes a member that has not asked for a lease since */
    UNKNOWN_MS = 2500,     /* by then, after its start, gossip has met every live node */
    UNREACHABLE_MS = 3000, /* a live member that has not answered the leader is benched */
    NO_LEASE_MS = 2500,    /* and so is one that has a leader but is out of touch for leases */
    NO_LEASE_MEMORY_MS = 500,
    NO_LEASE_CONFIRM_MS = 300, /* how long it must go on saying so once the leader blames it */
    STALL_WINDOW_MS = 400,   /* for a stall to be confirmed, and for its other end to report too */
    STALL_MEMORY_MS = 800,   /* one that is not reported again has ended */
    STALL_SILENCE_MS = 1500, /* after a benching, for the streams that it ends to go */
    BENCH_MS = 5000,         /* doubles each time */
    FORGET_MS = 60 * 60 * 1000,
};

/* Joining, founding and re-forming. */
enum {
    LOOK_UP_MS = 10000, /* the wait for a silent name server, as long as libc's */
    SEEDLESS_MS = 1000, /* if no --join name resolves, the wait for a cluster to call */
    MEET_MS = 1000,     /* after a restart, the wait for nodes that ran on to greet this one */
    INVITE_RESEND_MS = 100,
    WAITING_LOG_MS = 3000,
    RECOVERY_WAIT_MS = 2500, /* how long the grounds for re-forming or moving must last */
    OTHER_CLUSTER_MEMORY_MS = 10000,
    CAUGHT_UP_MS = 1000,      /* under a leader, after which this node's map is the cluster's */
    NAME_CONFLICT_MS = 10000, /* how long another live member must have had this node's name */
};

/* Leaving. */
enum {
    LEAVE_NO_QUORUM_MS = 4000, /* a quorum that comes back may need this node's vote */
    LEAVE_STALL_MS = 20000,
    LEAVE_NOTICE_MS = 250, /* for each node to measure its memory again, and tell the leader */
    LEAVE_TOGETHER_MS =
        1000,          /* nodes with -e that are told to stop within this hand nothing over */
    FAREWELL_MS = 200, /* for requests that were forwarded here to be turned back, not cut off */
};

/* The disk. */
enum {
    DISK_PROBE_MS = 10000,
    DISK_RETRY_MS = 500,
    DISK_HUNG_MS = 3000,
    DISK_DISTRUST_MS = 10000, /* after a failure, so that a flapping disk does not move votes */
};

/* Peers that cannot be talked to. */
enum {
    KNOCK_MS = 500,
    OBSTACLE_MEMORY_MS = 5000,
    FIRST_GOSSIP_MS = 1500, /* a peer that has just started is heard by gossip within this time */
};

/* The operator. */
enum {
    COMMAND_LIFE_MS = 15000,
    COMMAND_REPEAT_MS = 200,
    QUORUM_ADVICE_MS = 60000,
    WITNESS_ADVICE_MS = 2000,
};

#define ASSERT_BELOW(shorter, longer, reason) _Static_assert((int)(shorter) < (int)(longer), reason)

_Static_assert((int)LEASE_ASK_MS == (int)CONSENSUS_BEAT_MS, "a lease is asked for at each beat");
ASSERT_BELOW(2 * CONSENSUS_ELECTION_MS, NO_QUORUM_MS, "one election is no loss of quorum");
ASSERT_BELOW(2 * CONSENSUS_BEAT_MS, ANSWER_MS, "one late heartbeat is no silence");
ASSERT_BELOW(ANSWER_MS, HEARD_MS, "only a node that is heard can outweigh gossip");
ASSERT_BELOW(ANSWER_MS + CONSENSUS_BEAT_MS, LEASE_SHORTEST_MS, "a crash costs only its lease");
ASSERT_BELOW(LEASE_ASK_MS, MISSED_ASK_MS, "a member that asks on time is not probed for it");
ASSERT_BELOW(LEASE_LONGEST_MS, SWIM_PROBE_MS, "a node knows it is cut off before it blames others");
ASSERT_BELOW(PAUSE_MS, SWIM_PROBE_MS, "a pause that is too short to notice gets no verdict");
ASSERT_BELOW(SWIM_DEATH_MS + LEASE_MEMORY_MS(LEASE_LONGEST_MS), UNSETTLED_MS,
             "one failover is no loss of quorum");
ASSERT_BELOW(SWIM_DEATH_MS, UNREACHABLE_MS, "a dead node is declared down, not benched");
ASSERT_BELOW(SWIM_DEATH_MS, DISTRUST_MS, "probes that span a pause end before they are believed");
ASSERT_BELOW(SWIM_DEATH_MS, RECOVERY_WAIT_MS, "a dead node's last words decide no recovery");
ASSERT_BELOW(SWIM_DEATH_MS, NAME_CONFLICT_MS, "a dead predecessor is no rival");
ASSERT_BELOW(LEASE_MEMORY_MS(LEASE_LONGEST_MS), NO_LEASE_MS,
             "waiting for an epoch to settle benches nobody");
ASSERT_BELOW(2 * CONSENSUS_BEAT_MS, NO_LEASE_MEMORY_MS, "the complaint is repeated at each beat");
ASSERT_BELOW(2 * LEASE_ASK_MS, NO_LEASE_CONFIRM_MS, "all have asked again once an outage ends");
ASSERT_BELOW(STALL_WINDOW_MS, STALL_MEMORY_MS, "a stall is remembered until it can be confirmed");
ASSERT_BELOW(NO_QUORUM_MS, LEAVE_NO_QUORUM_MS, "a leaving node knows when to give up");
ASSERT_BELOW(PAUSE_MS, DISK_HUNG_MS, "a pause is noticed before the disk is blamed for it");
ASSERT_BELOW(DISK_RETRY_MS, DISK_DISTRUST_MS, "a disk is trusted only after good saves");
ASSERT_BELOW(KNOCK_MS, NO_QUORUM_MS, "obstacles are known before recovery is allowed");
ASSERT_BELOW(FORGET_MS - 1, SWIM_FORGET_MS,
             "gossip calls a member that is down for the whole hour");
ASSERT_BELOW(2 * LEASE_ASK_MS, LEAVE_NOTICE_MS, "requests for leases tell of memory");
ASSERT_BELOW(LEAVE_TOGETHER_MS, LEAVE_STALL_MS, "waiting for the others is no lack of progress");
