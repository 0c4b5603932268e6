/* Where the peer port listens, and the address and name that this node gives its peers.
 *
 * The port follows -l, taking the widest of its addresses. If that is a wildcard, the node
 * advertises the address from which it reaches a seed. With --advertise the port listens on that
 * address if this host has it, so that clients can stay on loopback; if not, as behind NAT, it
 * listens where -l does, or everywhere if that is loopback. */
#pragma once

#include "node/peer/resolver.h"

struct binding {
    struct address bound, advertised;
    int tcp_fd, udp_fd; /* -1 if not open */
    char default_name[NODE_NAME_BYTES];
};

/* It may wait for name servers. Without `has_key` it refuses to listen beyond loopback. Call
 * binding_close whatever the outcome. */
bool binding_open(struct binding *binding, const struct options *options, struct resolver *resolver,
                  bool has_key, struct failure *failure);
void binding_close(struct binding *binding);

/* Whether packets from this port could get to `address`. */
bool binding_can_reach(const struct binding *binding, const struct address *address);
