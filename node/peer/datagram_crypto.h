/* The header and encryption of each gossip packet. It does no I/O, and one thread at a time may
 * call it.
 *
 * With a cluster key, a packet is sealed with AES-256-GCM and is delivered at most once, only by
 * the process that it was meant for. That needs no wall clock:
 *
 * - Each process has a random *session*. Its packets are sealed under a key derived for that
 *   session, and are counted; the count is the nonce.
 * - A receiver keeps a sliding window of the counts seen from each session, as IPsec does.
 * - A packet names the receiver's session. If that is wrong, as on first contact or after a
 *   restart, the receiver keeps nothing and answers with a *challenge*. The sender then sends
 *   the packet again with the right name: once, and only if it is under a second old.
 * - A receiver that must forget a window takes a new session first.
 *
 * A node with two keys sends each packet under both. A packet that fails for its key or version is
 * answered with a short *refusal*, so that both operators are told. A refusal is not authenticated,
 * and its only effect is a report to the mismatch log. */
#pragma once

#include "node/peer/keyring.h"
#include "node/peer/mismatch.h"
#include "ring/agent.h"

enum {
    DATAGRAM_OVERHEAD_BYTES = 69,             /* the most that is added to a packet */
    DATAGRAM_SESSIONS = 2 * RING_MAX_MEMBERS, /* sessions remembered */
};

struct datagram_host {
    void (*transmit)(void *context, const struct address *to, const void *data, size_t size);

    /* May call datagram_send. */
    void (*deliver)(void *context, const void *data, size_t size);
    void *context;
};

struct datagram_crypto;

/* `keyring` and `log` must outlive the result. */
struct datagram_crypto *datagram_crypto_create(const struct keyring *keyring,
                                               struct mismatch_log *log,
                                               const struct datagram_host *host);
void datagram_crypto_destroy(struct datagram_crypto *crypto);

/* At most AGENT_PACKET_BYTES. */
void datagram_send(struct datagram_crypto *crypto, const struct address *to, const void *data,
                   size_t size, uint64_t now_ms);

/* The datagram may hold anything. */
void datagram_receive(struct datagram_crypto *crypto, const struct address *from, const void *data,
                      size_t size, uint64_t now_ms);
