#include "ring/control/messenger.h"

#include "ring/control/rollback.h"
#include "ring/state/checked_frame.h"

enum {
    /* Other versions are dropped silently. Raise PEER_WIRE_VERSION with it, which is logged. */
    CONTROL_WIRE_VERSION = 2,
    HEADER_TIMELINES = 2, /* enough for a follower that has yet to apply the latest */
};

void messenger_free(struct messenger *messenger) {
    buffer_free(&messenger->message);
    buffer_free(&messenger->to_self);
}

struct buffer *messenger_begin(struct messenger *messenger, enum control_kind kind, uint64_t to) {
    const struct view *view = messenger->view;
    struct buffer *message = &messenger->message;
    messenger->kind = kind;
    messenger->to = to;
    checked_frame_begin(message, CONTROL_WIRE_VERSION);
    wire_put_uint(message, kind);
    wire_put_uint(message, view->generation.cluster_id);
    wire_put_uint(message, view->node->id);
    wire_put_uint(message, view->node->boot_id);
    wire_put_uint(message, to);
    timelines_put(message, &view->fsm.timelines, HEADER_TIMELINES);
    wire_put_uint(message, view_map(view) ? view_map(view)->epoch : 0);
    return message;
}

void messenger_send(struct messenger *messenger) {
    const struct peer *peer = view_peer(messenger->view, messenger->to);
    if (!peer) return;
    checked_frame_end(&messenger->message);
    const char *data = buffer_data(&messenger->message);
    size_t size = buffer_size(&messenger->message);
    if (messenger->to == messenger->view->node->id)
        wire_put_bytes(&messenger->to_self, data, size);
    else
        transport_send(messenger->transport, TRAFFIC_CONTROL,
                       messenger->kind < CONTROL_RAFT ? BY_PACKET : BY_STREAM,
                       &peer->gossip->address, data, size);
}

void messenger_send_number(struct messenger *messenger, enum control_kind kind, uint64_t to,
                           uint64_t number) {
    wire_put_uint(messenger_begin(messenger, kind, to), number);
    messenger_send(messenger);
}

bool messenger_open(const struct messenger *messenger, const void *data, size_t size,
                    struct control_message *message) {
    const struct view *view = messenger->view;
    struct wire_reader *reader = &message->fields;
    if (checked_frame_open(data, size, CONTROL_WIRE_VERSION, reader) != CHECKED_FRAME_GOOD)
        return false;
    message->kind = (enum control_kind)wire_get_uint(reader, CONTROL_RELEASE);
    uint64_t cluster_id = wire_get_uint(reader, UINT64_MAX);
    message->from = view_peer(view, wire_get_uint(reader, UINT64_MAX));
    uint64_t boot_id = wire_get_uint(reader, UINT64_MAX);
    if (wire_get_uint(reader, UINT64_MAX) != view->node->id || !message->from) return false;
    struct timelines timelines = timelines_get(reader);
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    if (message->kind >= CONTROL_INVITE) return true;
    if (!cluster_id || cluster_id != view->generation.cluster_id) return false;
    if (rollback_diverges_from(view, &timelines, epoch) ||
        rollback_diverges_from(view, &message->from->meta.timelines, 0))
        return false;
    message->from->contact.boot_id = boot_id;
    return true;
}
