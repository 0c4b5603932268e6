#include "membership/packet.h"

bool claim_overrides(const struct claim *a, const struct claim *b) {
    if (a->incarnation != b->incarnation) return a->incarnation > b->incarnation;
    if (a->boot_id != b->boot_id) return a->boot_id > b->boot_id;
    return a->verdict > b->verdict;
}

static void put_claim(struct buffer *out, const struct claim *claim) {
    wire_put_uint(out, claim->node_id);
    wire_put_uint(out, claim->boot_id);
    wire_put_uint(out, claim->incarnation);
    wire_put_uint(out, claim->verdict);
}

static struct claim get_claim(struct wire_reader *reader) {
    struct claim claim;
    claim.node_id = wire_get_uint(reader, UINT64_MAX);
    claim.boot_id = wire_get_uint(reader, UINT64_MAX);
    claim.incarnation = wire_get_uint(reader, INCARNATION_MAX);
    claim.verdict = (enum swim_verdict)wire_get_uint(reader, VERDICT_EXITED);
    return claim;
}

static void put_optional_address(struct buffer *out, const struct address *address) {
    wire_put_uint(out, address->port != 0);
    if (address->port) address_put(out, address);
}

static struct address get_optional_address(struct wire_reader *reader) {
    return wire_get_uint(reader, 1) ? address_get(reader) : (struct address){0};
}

static bool names_a_node(const struct claim *claim, const struct address *address) {
    return claim->node_id && claim->boot_id && address->port;
}

void packet_put_header(struct buffer *out, const struct packet_header *header) {
    wire_put_uint(out, header->kind);
    put_claim(out, &header->sender);
    put_claim(out, &header->receiver);
    wire_put_uint(out, header->cluster_uuid);
    wire_put_uint(out, header->uptime_ms);
    address_put(out, &header->address);
    put_optional_address(out, &header->via);
    wire_put_uint(out, header->digest);
    wire_put_uint(out, header->echo.boot_id);
    wire_put_uint(out, header->echo.uptime_ms);
    put_optional_address(out, &header->echo.seed);
}

void packet_put_rumour(struct buffer *out, const struct rumour *rumour) {
    put_claim(out, &rumour->claim);
    wire_put_uint(out, rumour->cluster_uuid);
    address_put(out, &rumour->address);
    wire_put_bytes(out, rumour->payload, rumour->payload_size);
}

void packet_put_relay(struct buffer *out, uint64_t node_id) {
    wire_put_uint(out, PACKET_RELAY);
    wire_put_uint(out, node_id);
}

bool packet_next_rumour(struct wire_reader *reader, struct rumour *rumour) {
    if (!wire_left(reader)) return false;
    rumour->claim = get_claim(reader);
    rumour->cluster_uuid = wire_get_uint(reader, UINT64_MAX);
    rumour->address = address_get(reader);
    rumour->payload = wire_get_bytes(reader, SWIM_PAYLOAD_BYTES, &rumour->payload_size);
    if (!names_a_node(&rumour->claim, &rumour->address)) wire_fail(reader);
    return !reader->failed;
}

bool packet_open(struct wire_reader *reader, struct packet_header *header) {
    header->kind = (enum packet_kind)wire_get_uint(reader, PACKET_EXCHANGE_REPLY);
    header->sender = get_claim(reader);
    header->receiver = get_claim(reader);
    header->cluster_uuid = wire_get_uint(reader, UINT64_MAX);
    header->uptime_ms = wire_get_uint(reader, INT64_MAX);
    header->address = address_get(reader);
    header->via = get_optional_address(reader);
    header->digest = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    header->echo.boot_id = wire_get_uint(reader, UINT64_MAX);
    header->echo.uptime_ms = wire_get_uint(reader, INT64_MAX);
    header->echo.seed = get_optional_address(reader);

    struct wire_reader rest = *reader;
    struct rumour rumour;
    while (packet_next_rumour(&rest, &rumour)) {
    }
    return wire_done(&rest) && names_a_node(&header->sender, &header->address);
}

uint64_t packet_open_relay(struct wire_reader *reader) {
    struct wire_reader inner = *reader;
    if (wire_get_uint(&inner, PACKET_RELAY) != PACKET_RELAY) return 0;
    uint64_t node_id = wire_get_uint(&inner, UINT64_MAX);
    struct wire_reader checked = inner;
    struct packet_header header;
    if (!node_id || !packet_open(&checked, &header)) return 0;
    *reader = inner;
    return node_id;
}
