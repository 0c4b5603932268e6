/* One node's part in agreeing on the ring: founding, Raft, the leader's policy and leases. No I/O.
 *
 * Gossip is the host's: it shows this node's card to the others and reports theirs. Gossip only
 * reports; what counts is what Raft has committed.
 *
 * One thread calls it, and calls control_tick after every event. Only control_note_peer,
 * control_forget_peer and control_note_stranger may be called from inside a callback. Bytes passed
 * either way last only for the call, and received bytes may hold anything. */
#pragma once

#include "base/log.h"
#include "ring/census.h"
#include "ring/status.h"

/* Other versions are dropped silently. Raise PEER_WIRE_VERSION with it, which is logged. */
enum { CONTROL_WIRE_VERSION = 2 };

struct control_config {
    struct node_profile profile;
    struct cluster_settings settings;
    struct address address;
    uint32_t expect;
    uint64_t node_id; /* used if there is no saved state; not 0 */
    uint64_t boot_id; /* not 0 */
    uint64_t random_seed;
    struct logger logger;
};

struct control_host {
    /* Either may be lost. Leases go as datagrams, so that they never queue behind a snapshot. */
    void (*send_packet)(void *context, const struct address *to, const void *data, size_t size);
    void (*send_message)(void *context, const struct address *to, const void *data, size_t size);

    /* One at a time, each answered by control_saved. */
    void (*save)(void *context, const void *data, size_t size);

    void (*publish_ring)(void *context, struct ring *ring);
    void (*publish_lease)(void *context, uint64_t until_ms);

    /* This node's card, which may be unchanged. Gossip is among one `family`, or with all if 0. */
    void (*announce)(void *context, uint64_t family, const void *card, size_t size);

    /* Whether every --join address has been tried; and whether, on top, none is in a cluster. */
    bool (*seeds_are_tried)(void *context);
    bool (*seeds_are_new)(void *context);
    bool (*is_seed)(void *context, uint64_t node_id); /* it has answered at a --join address */

    void *context;
};

struct control;

/* NULL, with `error` set, if the saved state cannot be used. Callbacks begin with the first tick.
 */
struct control *control_create(const struct control_config *config, const struct control_host *host,
                               const void *saved, size_t saved_size, uint64_t now_ms,
                               const char **error);
void control_destroy(struct control *control);

uint64_t control_node_id(const struct control *control);
uint32_t control_boot_count(const struct control *control);

/* Returns when to call again. */
uint64_t control_tick(struct control *control, uint64_t now_ms);

void control_set_address(struct control *control, const struct address *address);

/* What gossip says of another node; `contact` is ignored. A stranger is of another family. */
void control_note_peer(struct control *control, const struct peer *news);
void control_forget_peer(struct control *control, uint64_t node_id);
void control_note_stranger(struct control *control, const struct peer *stranger);

void control_receive(struct control *control, const void *data, size_t size, uint64_t now_ms);
void control_saved(struct control *control, bool ok, uint64_t now_ms);
void control_report_data(struct control *control, const struct data_report *report,
                         uint64_t now_ms);

void control_leave(struct control *control, uint64_t now_ms);
bool control_has_left(const struct control *control);
const char *control_fatal_error(const struct control *control);

/* Release it with free(). */
struct cluster_status *control_read_status(const struct control *control, uint64_t now_ms);

/* Returns NULL, or why the order is refused. That text lasts until the next order. */
const char *control_give_order(struct control *control, const struct order *order, uint64_t now_ms);
