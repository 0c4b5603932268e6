#include "ring/control/transport.h"

void transport_free(struct transport *transport) {
    buffer_free(&transport->outgoing);
}

void transport_send(struct transport *transport, enum traffic traffic, enum carrier carrier,
                    const struct address *to, const void *data, size_t size) {
    const struct agent_host *host = transport->host;
    struct buffer *outgoing = &transport->outgoing;
    buffer_clear(outgoing);
    buffer_append(outgoing, &(uint8_t){(uint8_t)traffic}, 1);
    buffer_append(outgoing, data, size);
    (carrier == BY_PACKET ? host->send_packet : host->send_message)(
        host->context, to, buffer_data(outgoing), buffer_size(outgoing));
}
