#include "membership/packet.h"

bool claim_overrides(const struct claim *a, const struct claim *b) {
    if (a->incarnation != b->incarnation) return a->incarnation > b->incarnation;
    if (a->boot_id != b->boot_id) return a->boot_id > b->boot_id;
    return a->verdict > b->verdict;
}

enum {
    HEADER_KIND = 0,
    HEADER_SENDER = 1,
    HEADER_RECEIVER = 2,
    HEADER_CLUSTER_UUID = 3,
    HEADER_UPTIME_MS = 4,
    HEADER_ADDRESS = 5,
    HEADER_VIA = 6,
    HEADER_DIGEST = 7,
    HEADER_ECHO_BOOT_ID = 8,
    HEADER_ECHO_UPTIME_MS = 9,
    HEADER_ECHO_SEED = 10,
    HEADER_RUMOURS = 11,
    HEADER_RELAY_TO = 12,
    HEADER_RELAYED = 13,
};

/* A rumour is a claim with three more keys. */
enum {
    CLAIM_NODE_ID = 0,
    CLAIM_BOOT_ID = 1,
    CLAIM_INCARNATION = 2,
    CLAIM_VERDICT = 3,
    RUMOUR_CLUSTER_UUID = 4,
    RUMOUR_ADDRESS = 5,
    RUMOUR_PAYLOAD = 6,
};

static struct map_writer begin_claim(struct buffer *out, const struct claim *claim) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, CLAIM_NODE_ID, claim->node_id);
    map_put_uint(&map, CLAIM_BOOT_ID, claim->boot_id);
    map_put_uint(&map, CLAIM_INCARNATION, claim->incarnation);
    map_put_uint(&map, CLAIM_VERDICT, claim->verdict);
    return map;
}

static void put_claim(struct map_writer *header, uint32_t key, const struct claim *claim) {
    if (!claim->node_id) return;
    struct map_writer map = begin_claim(map_put_key(header, key), claim);
    map_end(&map);
}

static struct claim get_claim(struct field field) {
    return (struct claim){map_u64(field, CLAIM_NODE_ID), map_u64(field, CLAIM_BOOT_ID),
                          map_uint(field, CLAIM_INCARNATION, INCARNATION_MAX),
                          (enum swim_verdict)map_uint(field, CLAIM_VERDICT, VERDICT_EXITED)};
}

bool rumour_list_add(struct rumour_list *list, const struct rumour *rumour, size_t most_bytes) {
    size_t size = buffer_size(&list->bytes);
    struct map_writer map = begin_claim(&list->bytes, &rumour->claim);
    map_put_uint(&map, RUMOUR_CLUSTER_UUID, rumour->cluster_uuid);
    address_put(&map, RUMOUR_ADDRESS, &rumour->address);
    map_put_bytes(&map, RUMOUR_PAYLOAD, rumour->payload, rumour->payload_size);
    map_end(&map);
    bool fits = buffer_size(&list->bytes) <= most_bytes;
    if (!fits) buffer_commit(&list->bytes, buffer_data(&list->bytes) + size);
    list->count += fits;
    return fits;
}

static void put_direct(struct buffer *out, const struct packet_header *header,
                       const struct rumour_list *rumours) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, HEADER_KIND, header->kind);
    put_claim(&map, HEADER_SENDER, &header->sender);
    put_claim(&map, HEADER_RECEIVER, &header->receiver);
    map_put_uint(&map, HEADER_CLUSTER_UUID, header->cluster_uuid);
    map_put_uint(&map, HEADER_UPTIME_MS, header->uptime_ms);
    address_put(&map, HEADER_ADDRESS, &header->address);
    address_put(&map, HEADER_VIA, &header->via);
    map_put_uint(&map, HEADER_DIGEST, header->digest);
    map_put_uint(&map, HEADER_ECHO_BOOT_ID, header->echo.boot_id);
    map_put_uint(&map, HEADER_ECHO_UPTIME_MS, header->echo.uptime_ms);
    address_put(&map, HEADER_ECHO_SEED, &header->echo.seed);
    buffer_append(map_put_array(&map, HEADER_RUMOURS, rumours->count), buffer_data(&rumours->bytes),
                  buffer_size(&rumours->bytes));
    map_end(&map);
}

void packet_put(struct buffer *out, const struct packet_header *header,
                const struct rumour_list *rumours, uint64_t relay_to) {
    if (!relay_to) {
        put_direct(out, header, rumours);
        return;
    }
    struct buffer inner = {0};
    put_direct(&inner, header, rumours);
    struct map_writer map = map_begin(out);
    map_put_uint(&map, HEADER_KIND, PACKET_RELAY);
    map_put_uint(&map, HEADER_RELAY_TO, relay_to);
    map_put_bytes(&map, HEADER_RELAYED, buffer_data(&inner), buffer_size(&inner));
    map_end(&map);
    buffer_free(&inner);
}

static bool names_a_node(const struct claim *claim, const struct address *address) {
    return claim->node_id && claim->boot_id && address->port;
}

struct rumour packet_rumour(const struct gossip_packet *packet, size_t index) {
    struct field field = field_at(packet->rumours, index);
    struct rumour rumour = {.claim = get_claim(field),
                            .cluster_uuid = map_u64(field, RUMOUR_CLUSTER_UUID),
                            .address = address_get(map_field(field, RUMOUR_ADDRESS))};
    rumour.payload =
        field_bytes(map_field(field, RUMOUR_PAYLOAD), SWIM_PAYLOAD_BYTES, &rumour.payload_size);
    if (!names_a_node(&rumour.claim, &rumour.address)) field_fail(field);
    return rumour;
}

static bool read_direct(struct gossip_packet *packet, struct field map) {
    packet->header = (struct packet_header){
        .kind = (enum packet_kind)map_uint(map, HEADER_KIND, PACKET_EXCHANGE_REPLY),
        .sender = get_claim(map_field(map, HEADER_SENDER)),
        .receiver = get_claim(map_field(map, HEADER_RECEIVER)),
        .cluster_uuid = map_u64(map, HEADER_CLUSTER_UUID),
        .uptime_ms = map_uint(map, HEADER_UPTIME_MS, INT64_MAX),
        .address = address_get(map_field(map, HEADER_ADDRESS)),
        .via = address_get(map_field(map, HEADER_VIA)),
        .digest = map_u32(map, HEADER_DIGEST),
        .echo = {map_u64(map, HEADER_ECHO_BOOT_ID), map_uint(map, HEADER_ECHO_UPTIME_MS, INT64_MAX),
                 address_get(map_field(map, HEADER_ECHO_SEED))}};
    packet->rumours = map_field(map, HEADER_RUMOURS);
    packet->rumour_count = field_count(packet->rumours, SIZE_MAX);
    for (size_t i = 0; i < packet->rumour_count; i++) packet_rumour(packet, i);
    return field_is_good(map) && names_a_node(&packet->header.sender, &packet->header.address);
}

bool packet_open(struct gossip_packet *packet, const void *data, size_t size) {
    struct field map = document_open(&packet->document, data, size);
    if (map_u64(map, HEADER_KIND) != PACKET_RELAY) return read_direct(packet, map);
    packet->header.kind = PACKET_RELAY;
    packet->relay_to = map_u64(map, HEADER_RELAY_TO);
    packet->relayed = field_bytes(map_field(map, HEADER_RELAYED), SIZE_MAX, &packet->relayed_size);
    struct gossip_packet inner;
    bool is_good =
        read_direct(&inner, document_open(&inner.document, packet->relayed, packet->relayed_size));
    packet_close(&inner);
    return is_good && field_is_good(map);
}

void packet_close(struct gossip_packet *packet) {
    document_close(&packet->document);
}
