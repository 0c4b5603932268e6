/* A node's end of its ring links (node/peer/ring_messages.h): it tells gateways each new ring.
 *
 * It has a thread of its own, so telling it news costs the same however many gateways there are.
 * Any thread may call, unless a function says otherwise. */
#pragma once

#include "node/net/conn.h"
#include "node/peer/ring_messages.h"
#include "node/system/failure.h"
#include "ring/control/status.h"

enum { RING_FEED_MOST_GATEWAYS = 16384 }; /* one more is closed, and tries another node */

struct ring_feed;

/* It starts no thread yet. NULL is a failure. */
struct ring_feed *ring_feed_create(struct failure *failure);
void ring_feed_start(struct ring_feed *feed);

/* Closes every link and waits for the thread, if it was started. NULL is allowed. */
void ring_feed_destroy(struct ring_feed *feed);

/* Takes over a ring link after its handshake. */
void ring_feed_adopt(struct ring_feed *feed, struct conn_socket socket);

/* It takes its own hold. A ring that is replaced before it has been sent is skipped. */
void ring_feed_publish_ring(struct ring_feed *feed, struct ring *ring);
void ring_feed_publish_lease(struct ring_feed *feed, uint64_t until_ms);
void ring_feed_publish_status(struct ring_feed *feed, const struct cluster_status *status);

struct ring_feed_stats {
    uint32_t gateways;
    struct gateway_traffic traffic; /* that they have reported here, ever */
};

struct ring_feed_stats ring_feed_read_stats(struct ring_feed *feed);
