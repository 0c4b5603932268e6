/* The peer port's two sockets. */
#pragma once

#include "base/address.h"
#include "node/system/failure.h"

struct binding {
    struct address bound; /* port 0 while closed */
    int tcp_fd, udp_fd;
};

/* Without a key, the port may listen only on loopback. */
bool binding_is_allowed(const struct address *address, bool has_key, struct failure *failure);

/* Opens both sockets, or neither. */
bool binding_open(struct binding *binding, const struct address *address, struct failure *failure);
void binding_close(struct binding *binding); /* also of a closed or zeroed one */

/* Whether packets from this port could get to `address`. */
bool binding_can_reach(const struct binding *binding, const struct address *address);
