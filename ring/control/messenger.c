#include "ring/control/messenger.h"

#include "ring/control/rollback.h"

enum {
    ENVELOPE_KIND = 0,
    ENVELOPE_CLUSTER_ID = 1,
    ENVELOPE_FROM = 2,
    ENVELOPE_BOOT_ID = 3,
    ENVELOPE_TO = 4,
    ENVELOPE_TIMELINES = 5,
    ENVELOPE_EPOCH = 6,
};

enum { TIMELINES_SENT = 2 }; /* enough for a follower that has yet to apply the latest */

void messenger_free(struct messenger *messenger) {
    buffer_free(&messenger->message);
    buffer_free(&messenger->to_self);
}

struct map_writer *messenger_begin(struct messenger *messenger, enum control_kind kind,
                                   uint64_t to) {
    const struct view *view = messenger->view;
    struct map_writer *map = &messenger->fields;
    messenger->kind = kind;
    messenger->to = to;
    buffer_clear(&messenger->message);
    *map = map_begin(&messenger->message);
    map_put_uint(map, ENVELOPE_KIND, kind);
    map_put_uint(map, ENVELOPE_CLUSTER_ID, view->generation.cluster_id);
    map_put_uint(map, ENVELOPE_FROM, view->node->id);
    map_put_uint(map, ENVELOPE_BOOT_ID, view->node->boot_id);
    map_put_uint(map, ENVELOPE_TO, to);
    timelines_put(map, ENVELOPE_TIMELINES, &view->fsm.timelines, TIMELINES_SENT);
    map_put_uint(map, ENVELOPE_EPOCH, view_map(view) ? view_map(view)->epoch : 0);
    return map;
}

void messenger_send(struct messenger *messenger) {
    const struct peer *peer = view_peer(messenger->view, messenger->to);
    if (!peer) return;
    map_end(&messenger->fields);
    const char *data = buffer_data(&messenger->message);
    size_t size = buffer_size(&messenger->message);
    if (messenger->to == messenger->view->node->id)
        wire_put_bytes(&messenger->to_self, data, size);
    else
        transport_send(messenger->transport, TRAFFIC_CONTROL,
                       control_is_for_leases(messenger->kind) ? BY_PACKET : BY_STREAM,
                       &peer->gossip->address, data, size);
}

void messenger_send_number(struct messenger *messenger, enum control_kind kind, uint64_t to,
                           uint64_t number) {
    map_put_uint(messenger_begin(messenger, kind, to), CONTROL_BODY, number);
    messenger_send(messenger);
}

bool messenger_open(const struct messenger *messenger, struct field map,
                    struct control_message *message) {
    const struct view *view = messenger->view;
    *message = (struct control_message){
        .kind = (enum control_kind)map_uint(map, ENVELOPE_KIND, CONTROL_LAST),
        .from = view_peer(view, map_u64(map, ENVELOPE_FROM)),
        .fields = map};
    uint64_t cluster_id = map_u64(map, ENVELOPE_CLUSTER_ID);
    uint64_t boot_id = map_u64(map, ENVELOPE_BOOT_ID);
    struct timelines timelines = timelines_get(map_field(map, ENVELOPE_TIMELINES));
    uint32_t epoch = map_u32(map, ENVELOPE_EPOCH);
    if (map_u64(map, ENVELOPE_TO) != view->node->id || !message->kind || !message->from)
        return false;
    if (control_is_for_bootstrap(message->kind)) return true;
    if (!cluster_id || cluster_id != view->generation.cluster_id) return false;
    if (rollback_diverges_from(view, &timelines, epoch) ||
        rollback_diverges_from(view, &message->from->meta.timelines, 0))
        return false;
    message->from->contact.boot_id = boot_id;
    return true;
}
