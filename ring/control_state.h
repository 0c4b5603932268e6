/* What the files behind control.h share. Each part of the state is changed by the file named. */
#pragma once

#include "base/random.h"
#include "ring/consensus.h"
#include "ring/control.h"
#include "ring/disk_watch.h"
#include "ring/lease.h"
#include "ring/ledger.h"
#include "ring/saved.h"

enum { MAX_ERRANDS = 16, FATAL_BYTES = 400 };

enum message_kind {
    MESSAGE_ASK,     /* holder to voter: its epoch, its clock */
    MESSAGE_GRANT,   /* back: the voter's epoch, the holder's boot id and clock */
    MESSAGE_FLOOR,   /* voter to leader: its floor */
    MESSAGE_RAFT,    /* see raft_codec.c; this and those below go on streams */
    MESSAGE_REPORT,  /* node to leader: its epoch, finished fills, stalled streams */
    MESSAGE_STUCK,   /* node to leader: it cannot get a lease */
    MESSAGE_ORDER,   /* node to leader: an errand */
    MESSAGE_INVITE,  /* founder to new node: a cluster id; this and those below need no cluster */
    MESSAGE_PLEDGE,  /* back, once saved: that id */
    MESSAGE_RELEASE, /* founder to new node: that id will never be founded */
};

/* An operator's order, with its node looked up. */
struct errand {
    enum order_kind kind;
    uint64_t subject; /* a node id, or a number of copies */
    uint64_t until_ms;
    bool was_sent; /* it must be, even if it seems done: an order that it undoes may yet land */
};

struct errands {
    struct errand items[MAX_ERRANDS];
    uint32_t count;
};

/* What this node has noticed about a member since that last came up or went down. */
struct watch {
    uint64_t node_id;
    uint32_t up_since;
    uint64_t since_ms;
    uint64_t estranged_ms; /* when its name was last seen in another family */
    uint64_t stuck_ms;     /* when it last said that it has no lease */
    uint64_t benched_until_ms;
    uint32_t benchings;
};

/* What a member should do about its cluster, if nothing changes for a while. */
enum fate {
    FATE_STAY,
    FATE_MOVE,               /* to the cluster that its voters' names now belong to */
    FATE_REFORM,             /* with the nodes that have replaced its voters */
    FATE_REFORM_ROLLED_BACK, /* since no history that the voters have can go on */
};

/* Who is in this node's cluster, but on another history. */
enum divergence { DIVERGED_FROM_NOBODY, DIVERGED_FROM_PEER, DIVERGED_FROM_LEADER };

struct control {
    struct control_config config;
    struct control_host host;
    struct random random;
    uint64_t now_ms, started_ms, next_beat_ms;
    bool has_news;        /* worth a review before the next beat */
    struct census census; /* with this node in it */
    struct buffer message, loopback;
    char fatal[FATAL_BYTES];
    char refusal[FATAL_BYTES]; /* of the last order, if that names a node */

    struct identity identity;
    struct {
        bool is_needed;
        struct disk_watch disk;
        struct identity running, durable;
    } save;

    struct {
        bool is_wanted, is_done;
        bool is_released; /* it gave back its grants, and so publishes no further ring */
        uint32_t copies;  /* that it held at `progress_ms` */
        uint64_t progress_ms, farewell_ms;
    } leave; /* presence.c */

    struct {
        uint64_t attempt; /* the cluster id that this node is collecting pledges for */
        uint64_t next_send_ms, next_log_ms, next_stranger_log_ms;
        struct lineage successor, stranger;
    } founding; /* founding.c */

    /* All below starts afresh with each cluster id. */
    struct era {
        struct consensus *consensus;
        struct ledger ledger;
        uint16_t self;        /* this boot's member index, up or down, or RING_NOBODY */
        struct voters wanted; /* by the current layout, and the members' disks */
        uint64_t wanted_ms;   /* when that last changed */
        bool wanted_is_stale;
        struct watch *watches; /* by member */
        uint16_t watch_count;
        bool ring_is_stale;
        uint32_t warm_since; /* this boot's `up_since`, once it has been refilled after that */

        uint64_t leader_id;
        bool has_had_leader;
        uint64_t led_ms;        /* when there last was a leader */
        uint64_t leaderless_ms; /* when there last was none */
        uint64_t settled_ms;    /* when the epoch last was settled */
        uint64_t trusted_ms;    /* from when gossip has caught up after an outage or a pause */
        uint64_t clash_ms;      /* since when another member has had this node's name, or 0 */

        enum fate fate;       /* founding.c */
        uint64_t fated_ms;    /* since when that has been the same */
        uint64_t namesake_ms; /* when this node's name was last seen in another family */

        struct {
            struct lease own;
            struct grants given;
            uint64_t until_ms, next_ask_ms;
            uint64_t
                quiet_until_ms; /* grants that this node knows nothing of may count till then */
            uint64_t fine_ms;   /* when it last had a lease, or a reason not to */
            uint32_t floor_told;
            bool may_grant;
        } lease; /* leasing.c */

        struct {
            uint64_t since_ms, next_step_ms;
            bool may_step;        /* policy_place may have more to do */
            bool has_timeline;    /* for the restarted voters that it now depends on */
            struct layout *draft; /* the next epoch, during a review */
            struct buffer fills, stalls;
            uint64_t first_stall_ms, last_stall_ms, deaf_until_ms;
            struct errands errands;
            uint64_t orderer_id;    /* the node whose order came last */
            uint32_t ordered_epoch; /* the last that an order may have changed */
        } lead;                     /* leader.c and verdicts.c */

        struct errands errands; /* orders.c: given here, and not yet done */
        uint64_t next_errand_ms;

        struct {
            bool was_up, was_ok, was_adrift;
            uint64_t leader_id, next_advice_ms, witness_ms;
        } told; /* events.c */
    } era;
};

uint64_t control_random_id(struct control *control);

/* Leaves the present cluster, if any, for another. Takes over the journal. */
void control_enter(struct control *control, struct lineage lineage, struct journal journal);

/* Write a message's fields between these two. Sending to an unknown node does nothing. */
struct buffer *control_begin(struct control *control, enum message_kind kind, uint64_t to);
void control_send(struct control *control, enum message_kind kind, uint64_t to);

/* Without a leader, or unable to settle an epoch, for longer than healing takes. */
bool control_is_adrift(const struct control *control);

/* This boot's entry in the current layout, if it is up there; or NULL. */
const struct member *control_self(const struct control *control);

static inline bool control_leads(const struct control *control) {
    return control->era.leader_id == control->identity.node_id;
}

/* Whether a node started with `own` does not fit the layout, and why. */
bool control_misfits(const struct layout *layout, struct cluster_settings own, char *text,
                     size_t capacity);

void founding_review(struct control *control);
void founding_receive(struct control *control, enum message_kind kind, struct peer *from,
                      struct wire_reader *reader);

/* Re-forms the cluster on an operator's word. Returns NULL, or why that is refused. */
const char *founding_recover(struct control *control);

/* Whether this node may help to elect a candidate whose log ends there. */
bool rollback_may_elect(const struct control *control, struct log_position candidate);

/* Whether the leader's majority needs a voter that has restarted and is not yet admitted again. */
bool rollback_needs_timeline(const struct control *control, const struct voters *voters);

/* Whether the voter runs, and lacks an entry that this node knows to be committed. */
bool rollback_has_lost_commits(const struct control *control, uint64_t voter_id);
bool rollback_diverges_from(const struct control *control, const struct timelines *timelines,
                            uint32_t epoch);
enum divergence rollback_find_divergence(const struct control *control);

void leasing_publish_ring(struct control *control);
void leasing_tick(struct control *control, bool is_beat);
void leasing_receive(struct control *control, enum message_kind kind, struct peer *from,
                     struct wire_reader *reader);
void leasing_release(struct control *control);

void leader_begin(struct control *control);
void leader_review(struct control *control);
void leader_receive_report(struct control *control, const struct peer *from,
                           struct wire_reader *reader);

/* The index of the member that sent the peer's last message, if that boot is up; or RING_NOBODY. */
uint16_t leader_find_sender(const struct control *control, const struct peer *from);

/* The next epoch, to edit; the first call of a review makes it. */
struct layout *leader_draft(struct control *control);

/* These return whether they made a change. */
bool votes_update_followers(struct control *control, const struct servers *servers);
bool votes_move(struct control *control, struct servers *servers); /* towards the wanted voters */
bool votes_hand_over(struct control *control, const struct voters *voters); /* the leadership */

/* Whether the node is live, staying, and able to save. */
bool votes_is_dependable(const struct control *control, uint64_t id);

/* Whether the node answers the leader, and has its whole log. */
bool votes_is_caught_up(const struct control *control, uint64_t id);

/* Edits the draft wherever a member has come, gone, failed or mended. */
void verdicts_pass(struct control *control);
void verdicts_note_stall(struct control *control, uint16_t reporter, uint32_t epoch,
                         uint64_t boot_id);
void verdicts_note_stuck(struct control *control, const struct peer *from);
bool verdicts_hears(const struct control *control, uint64_t node_id);
bool verdicts_is_candidate(const struct control *control, const struct peer *peer);

void orders_repeat(struct control *control);
void orders_receive(struct control *control, uint64_t from, struct wire_reader *reader);
void orders_carry_out(struct control *control);

/* This node's own standing: its card, whether it may stay, and its leaving. */
void presence_review(struct control *control);

void events_tell_epoch(struct control *control);
void events_review(struct control *control);

/* The voters that progress depends on: Raft's, or under a leader those that settle epochs. */
struct voters status_voters(const struct control *control);

/* The cheap part of CLUSTER_OK, which needs no look at gossip. */
bool status_is_whole(const struct control *control, uint64_t now_ms);
