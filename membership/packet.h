/* Gossip's wire format. Packets and messages alike are a header and then rumours to the end.
 *
 * The host's outgoing carries the wire version. */
#pragma once

#include "membership/swim.h"

/* Half the range, so that adding to an incarnation that was received cannot wrap. */
#define INCARNATION_MAX (UINT64_MAX >> 1)

/* Within one incarnation a later verdict overrides an earlier one. */
enum swim_verdict {
    VERDICT_ALIVE,
    VERDICT_SUSPECT,
    VERDICT_SILENT, /* dead, for all that its prober can tell */
    VERDICT_EXITED, /* dead: its port refuses connections */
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

enum packet_kind {
    PACKET_PING,
    PACKET_HELLO, /* a ping to a seed or to the dead */
    PACKET_ACK,
    PACKET_NEWS,
    PACKET_EXCHANGE, /* a message with every rumour, that asks for the same back */
    PACKET_EXCHANGE_REPLY,
    PACKET_RELAY, /* no header: a node id, and a packet to pass on to that node */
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

void packet_put_header(struct buffer *out, const struct packet_header *header);
void packet_put_rumour(struct buffer *out, const struct rumour *rumour);
void packet_put_relay(struct buffer *out, uint64_t node_id);

/* Checks all of a packet, reads its header, and leaves `reader` at the first rumour. */
bool packet_open(struct wire_reader *reader, struct packet_header *header);

/* False at the end. The payload points into the packet. */
bool packet_next_rumour(struct wire_reader *reader, struct rumour *rumour);

/* If this is a relay of a well-formed packet, returns whom it is for and leaves `reader` at that
 * packet. Otherwise returns 0 and reads nothing. */
uint64_t packet_open_relay(struct wire_reader *reader);
