/* What the control plane needs from the program, or from the simulator. */
#pragma once

#include "base/log.h"
#include "ring/placement/settings.h"

enum {
    AGENT_PACKET_BYTES = 1280,     /* the largest packet */
    AGENT_MESSAGE_BYTES = 4 << 20, /* the largest message */
};

struct agent_config {
    struct node_profile profile;
    struct cluster_settings settings;
    struct address address;    /* where peers reach this node */
    uint32_t expect;           /* found a cluster once this many new nodes have met; 0: only join */
    uint64_t rebuild_delay_ms; /* see ring/control/rebuild.h; the leader's counts */
    uint64_t wall_offset_ms;   /* added to a time, gives it since 1970; only to date a founding */
    uint64_t entropy[4];       /* fresh at each start: ids and timers come from it */
    struct logger logger;
};

/* How full a node's store is. */
struct memory_use {
    uint64_t used_bytes, limit_bytes;
    bool never_evicts; /* -M */
};

struct agent_host {
    /* A datagram: it may be lost, repeated or reordered. */
    void (*send_packet)(void *context, const struct address *to, const void *data, size_t size);

    /* A message on a stream that the host dials when needed and keeps open. It may be lost. */
    void (*send_message)(void *context, const struct address *to, const void *data, size_t size);

    /* Starts replacing the saved state, atomically and durably. The host answers later with
     * agent_saved, and gets no other save until then. */
    void (*save)(void *context, const void *data, size_t size);

    /* For dataplane_publish_ring and dataplane_publish_lease. */
    void (*publish_ring)(void *context, struct ring *ring);
    void (*publish_lease)(void *context, uint64_t until_ms);

    void *context;
};
