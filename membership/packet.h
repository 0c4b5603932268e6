/* Gossip's wire format. Packets and messages alike are a map of a header's fields and rumours. */
#pragma once

#include "membership/swim.h"

/* Half the range, so that adding to an incarnation that was received cannot wrap. */
#define INCARNATION_MAX (UINT64_MAX >> 1)

/* Within one incarnation a later verdict overrides an earlier one. These are wire numbers. */
enum swim_verdict {
    VERDICT_ALIVE = 0,
    VERDICT_SUSPECT = 1,
    VERDICT_SILENT = 2, /* dead, for all that its prober can tell */
    VERDICT_EXITED = 3, /* dead: its port refuses connections */
};

/* What is believed of one node. Only the node raises its incarnation: to refute a verdict, to
 * change what it says about itself, or to outbid an earlier boot. */
struct claim {
    uint64_t node_id, boot_id, incarnation;
    enum swim_verdict verdict;
};

/* A claim, with what the node said about itself in that incarnation. */
struct rumour {
    struct claim claim;
    uint64_t cluster_uuid;
    struct address address;
    const void *payload;
    size_t payload_size;
};

/* These are wire numbers. A packet of any other kind is dropped. */
enum packet_kind {
    PACKET_PING = 0,
    PACKET_HELLO = 1, /* a ping to a seed or to the dead */
    PACKET_ACK = 2,
    PACKET_NEWS = 3,
    PACKET_EXCHANGE = 4, /* a message with every rumour, that asks for the same back */
    PACKET_EXCHANGE_REPLY = 5,
    PACKET_RELAY = 6, /* no header: a node id, and a packet to pass on to that node */
};

/* Which ping an ack answers. */
struct echo {
    uint64_t boot_id, uptime_ms;
    struct address seed; /* where a hello was sent; port 0 for a ping */
};

struct packet_header {
    enum packet_kind kind;
    struct claim sender;
    struct claim receiver; /* as the sender knows it; zero if it does not */
    uint64_t cluster_uuid, uptime_ms;
    struct address address;
    struct address via; /* the relay that this came through, and an answer should; or port 0 */
    uint32_t digest;    /* of the sender's live members */
    struct echo echo;
};

/* Whether `a` overrides `b`, of the same node. */
bool claim_overrides(const struct claim *a, const struct claim *b);

/* Rumours, encoded. Zeroed, there are none. */
struct rumour_list {
    struct buffer bytes;
    size_t count;
};

/* Adds one, unless the list would then be larger than `most_bytes`. Returns whether it did. */
bool rumour_list_add(struct rumour_list *list, const struct rumour *rumour, size_t most_bytes);

/* The most that a packet takes beside its rumours, also if it is relayed. */
enum { PACKET_HEADER_BYTES = 240 };

/* Appends the packet. With a `relay_to` that is not 0, its receiver passes it on to that node. */
void packet_put(struct buffer *out, const struct packet_header *header,
                const struct rumour_list *rumours, uint64_t relay_to);

/* A packet that is being read. It points into the bytes, and must not move. */
struct gossip_packet {
    struct document document;
    struct packet_header header; /* of a relay, only the kind */
    struct field rumours;
    size_t rumour_count;

    uint64_t relay_to;
    const void *relayed; /* a well-formed packet */
    size_t relayed_size;
};

/* Returns whether all of it is well formed. Always close it. */
bool packet_open(struct gossip_packet *packet, const void *data, size_t size);
void packet_close(struct gossip_packet *packet);
struct rumour packet_rumour(const struct gossip_packet *packet, size_t index);
