/* Gathers items into writes to the cluster, and sums up what became of them. One write is under way
 * while the next is gathered. */
#pragma once

#include "node/cli/remote.h"
#include "store/store.h"

/* Set the first two, and zero the rest. */
struct item_sender {
    struct remote *remote;
    enum transfer_kind kind;

    uint64_t count; /* of the items given */
    uint64_t fates[FATE_COUNT];
    struct item_run {
        struct buffer items;
        uint64_t since_ms; /* from when their lifetimes count */
    } gathered, sent;
};

/* The item's lifetime counts from `age_ms` ago. */
enum outcome item_sender_add(struct item_sender *sender, struct record item, uint64_t age_ms);

/* Sends the rest if `outcome`, that of the work so far, is OUTCOME_OK, and frees the sender's
 * memory. Returns the outcome now. */
enum outcome item_sender_end(struct item_sender *sender, enum outcome outcome);

/* Prints "Restored 5 items in 0.1 s.", with that verb, and then a line for each kind of item that
 * was left out. */
void item_sender_print_summary(const struct item_sender *sender, const char *verb,
                               uint64_t started_ms);

/* Fails if any item was left out for a limit that the operator can raise. */
enum outcome item_sender_check_limits(const struct item_sender *sender);
