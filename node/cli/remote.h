/* The tool's links to all of a cluster's nodes, for the commands that move items in bulk. It finds
 * them from the one that it was given, and outlives that one. Calls block. */
#pragma once

#include "node/cli/cli.h"
#include "node/transfer/transfer_message.h"

enum { REMOTE_LINKS = 64 };

/* Set `cli`, and zero the rest. */
struct remote {
    struct cli *cli;
    struct ring *ring; /* a copy_map.h; the latest that any node has told */
    uint32_t contact;  /* the member that told it, or RING_NOBODY */

    uint64_t parcel_id;
    uint64_t give_up_ms; /* 0 while all goes well */
    struct failure last_failure;
    struct buffer answer, parcel;
    struct remote_link {
        uint64_t boot_id;
        struct admin_client *client;
        uint64_t avoid_until_ms; /* it failed a moment ago */
    } links[REMOTE_LINKS];       /* by member, which may have to share one */
    struct early_write {
        struct remote_link *link; /* while its answer is to come */
        bool is_answered;
        struct transfer_reply reply;
    } early;
};

enum outcome remote_open(struct remote *remote);
void remote_close(struct remote *remote);

/* Whether the member is up, and has not just failed to answer. */
bool remote_can_ask(struct remote *remote, uint32_t member);

/* Items of any length may go either way, and the reply's last until the next call. A failure is
 * TRANSFER_AGAIN. */
enum transfer_verdict remote_ask(struct remote *remote, uint32_t member,
                                 struct transfer_request request, struct transfer_reply *reply);

struct remote_question {
    uint32_t member;
    struct transfer_request request; /* with no items */

    bool is_answered; /* with TRANSFER_DONE, and in one piece */
    struct transfer_reply reply;
    struct buffer bytes; /* the reply's; it is reused, and the caller frees it */
};

/* Asks them all in one round trip, on the links that are open. A question that is left unanswered
 * is for remote_ask, which finds out why. */
void remote_ask_together(struct remote *remote, struct remote_question *questions, uint32_t count);

/* Asks for the ring again. False if no node answers. */
bool remote_refresh(struct remote *remote);

/* After something did not work: pauses and refreshes the ring, for the caller to try again. It
 * fails once nothing has worked for half a minute. */
enum outcome remote_await_healing(struct remote *remote);

static inline void remote_note_progress(struct remote *remote) {
    remote->give_up_ms = 0;
}

/* Has any node carry out a write, as often as it takes for every item's fate to be known, and adds
 * those to `fates`. Lifetimes count from `since_ms`, on clock_now_ms. */
enum outcome remote_write(struct remote *remote, struct transfer_request request, uint64_t since_ms,
                          uint64_t fates[FATE_COUNT]);

/* Starts a write, if it can, for the cluster to work on while the caller does. The next
 * remote_write must be for the same. Other calls may come between. */
void remote_write_early(struct remote *remote, struct transfer_request request, uint64_t since_ms);

/* Instead of that remote_write, when giving up: counts what the write did, and tries no more. */
void remote_end_early_write(struct remote *remote, uint64_t fates[FATE_COUNT]);
