/* Finds peers that answer but cannot be talked to, so that they are not taken for dead.
 *
 * Each address that gossip finds silent is sent a knock over TCP now and then. If the knock is
 * answered, only UDP is blocked. If the connection's handshake fails instead, the host says why. */
#pragma once

#include "ring/status.h"

struct obstacles_host {
    void (*send_message)(void *context, const struct address *to, const void *data, size_t size);
    void *context;
};

/* This node, as a knock or its answer describes it. */
struct knocker {
    struct address address;
    uint64_t cluster_uuid; /* 0 while it is in no cluster */
};

/* Set `host`, and zero the rest. */
struct obstacles {
    struct obstacles_host host;
    struct silent_peer *peers;
    size_t count, next_to_knock;
};

void obstacles_free(struct obstacles *obstacles);

/* Replaces the list of silent addresses, keeping what is known of those that stay on it. */
void obstacles_watch(struct obstacles *obstacles, const struct address *silent, size_t count);

/* Knocks at up to `most` of them, in turn. */
void obstacles_knock(struct obstacles *obstacles, const struct knocker *self, size_t most,
                     uint64_t now_ms);

/* Takes a knock or an answer, which may hold anything. */
void obstacles_receive(struct obstacles *obstacles, const struct knocker *self, const void *data,
                       size_t size, uint64_t now_ms);

/* What a connection to the address ran into. OBSTACLE_NONE: nothing listens there. */
void obstacles_note(struct obstacles *obstacles, const struct address *address,
                    enum obstacle obstacle, uint64_t now_ms);

/* Fills in the obstacles of a status. Blocked UDP shows only once gossip has had time to work. */
void obstacles_report(const struct obstacles *obstacles, struct cluster_status *status,
                      uint64_t now_ms);

/* A silent address where something runs, however briefly that has been so; or NULL. */
const struct address *obstacles_find(const struct obstacles *obstacles, enum obstacle *obstacle);
