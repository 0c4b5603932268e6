/* Gossip, control messages and knocks share the host's packets and streams. A first byte says which
 * of them the rest is. */
#pragma once

#include "ring/control/host.h"

enum traffic { TRAFFIC_GOSSIP = 0, TRAFFIC_CONTROL = 1, TRAFFIC_KNOCK = 2 }; /* wire numbers */
enum carrier { BY_PACKET, BY_STREAM };

/* Set `host`, and zero the rest. */
struct transport {
    const struct agent_host *host;
    struct buffer outgoing;
};

void transport_free(struct transport *transport);
void transport_send(struct transport *transport, enum traffic traffic, enum carrier carrier,
                    const struct address *to, const void *data, size_t size);
