#include "node/peer/binding.h"

#include "node/net/socket.h"

#include <unistd.h>

enum { BACKLOG = 1024 };

bool binding_is_allowed(const struct address *address, bool has_key, struct failure *failure) {
    return has_key || address_is_loopback(address) ||
           failure_set(failure,
                       "the peer port %s is beyond loopback, so it needs a cluster key: run "
                       "`warmring keygen FILE` once, and give every node --key-file FILE",
                       address_format(address).text);
}

bool binding_open(struct binding *binding, const struct address *address, struct failure *failure) {
    struct failure cause;
    int tcp_fd = socket_listen_tcp(address, BACKLOG, true, &cause);
    int udp_fd = tcp_fd < 0 ? -1 : socket_bind_udp(address, &cause);
    if (udp_fd >= 0) {
        *binding = (struct binding){*address, tcp_fd, udp_fd};
        return true;
    }
    if (tcp_fd >= 0) close(tcp_fd);
    return failure_set(failure, "--peer-port: %s", cause.text);
}

void binding_close(struct binding *binding) {
    if (!binding->bound.port) return;
    close(binding->tcp_fd);
    close(binding->udp_fd);
    *binding = (struct binding){0};
}

bool binding_can_reach(const struct binding *binding, const struct address *address) {
    const struct address *bound = &binding->bound;
    if (address_is_wildcard(bound) && !address_is_ipv4(bound)) return true;
    return address_is_ipv4(bound) == address_is_ipv4(address) &&
           (!address_is_loopback(bound) || address_is_loopback(address));
}
