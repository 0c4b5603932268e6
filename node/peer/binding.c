#include "node/peer/binding.h"

#include "node/net/socket.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <unistd.h>

enum { BACKLOG = 1024 };

/* Of several addresses, the one with the highest rank is used. Port 0 marks none at all. */
static int rank_of(const struct address *address) {
    if (!address->port) return 0;
    if (address_is_wildcard(address)) return address_is_ipv4(address) ? 5 : 6;
    return (address_is_loopback(address) ? 1 : 3) + address_is_ipv4(address);
}

static void consider(struct address *best, struct address candidate) {
    if (rank_of(&candidate) > rank_of(best)) *best = candidate;
}

static bool consider_name(struct address *best, const char *option, const char *text,
                          uint16_t default_port, struct failure *failure) {
    struct address found[ADDRESSES_PER_NAME];
    struct failure cause;
    size_t count = endpoint_look_up(text, default_port, found, &cause);
    for (size_t i = 0; i < count; i++) consider(best, found[i]);
    return count || failure_set(failure, "%s: %s", option, cause.text);
}

/* Binds or connects a UDP socket, which sends nothing, and returns its address if that worked. */
static struct address try_socket(const struct address *address, bool connecting) {
    union socket_address end;
    socklen_t size = socket_address_from(address, &end);
    int fd = socket(end.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return (struct address){0};
    bool ok = (connecting ? connect(fd, &end.any, size) : bind(fd, &end.any, size)) == 0;
    struct address local = ok ? socket_local_address(fd) : (struct address){0};
    close(fd);
    return local;
}

static bool is_local(struct address address) {
    address.port = 0;
    return try_socket(&address, false).port != 0;
}

static void consider_interfaces(struct address *best) {
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces)) return;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (!at->ifa_addr || !(at->ifa_flags & IFF_UP)) continue;
        struct address address = socket_address_to(at->ifa_addr);
        bool link_local = address.ip[0] == 0xfe && (address.ip[1] & 0xc0) == 0x80;
        address.port = 1;
        if (!address_is_wildcard(&address) && !link_local) consider(best, address);
    }
    freeifaddrs(interfaces);
}

/* The seeds' names may not exist yet, as in a cluster's first pod; then any interface will do. */
static struct address own_address_towards(struct resolver *resolver) {
    struct address best = {0};
    struct buffer found = {0};
    bool all_resolved = resolver_resolve_now(resolver);
    resolver_read(resolver, &found);
    const struct address *addresses = (const void *)buffer_data(&found);
    for (size_t i = 0; i < buffer_size(&found) / sizeof *addresses; i++)
        consider(&best, try_socket(&addresses[i], true));
    buffer_free(&found);
    if (!best.port || (address_is_loopback(&best) && !all_resolved)) consider_interfaces(&best);
    return best;
}

static bool choose_addresses(struct binding *binding, const struct options *options,
                             struct resolver *resolver, struct failure *failure) {
    uint16_t port = (uint16_t)options->peer_port;
    struct address *bound = &binding->bound;
    struct address *advertised = &binding->advertised;
    for (size_t i = 0; i < options->listen.count; i++)
        if (!consider_name(bound, "-l", options->listen.items[i], port, failure)) return false;
    if (!options->advertise) {
        *advertised = address_is_wildcard(bound) ? own_address_towards(resolver) : *bound;
        if (!advertised->port)
            return failure_set(failure, "cannot tell this host's address; give --advertise");
        advertised->port = port;
    } else if (!consider_name(advertised, "--advertise", options->advertise, port, failure)) {
        return false;
    } else if (address_is_wildcard(advertised)) {
        return failure_set(failure, "--advertise needs an address that peers can reach, not %s",
                           address_format_ip(advertised).text);
    } else if (!address_is_wildcard(bound) && is_local(*advertised)) {
        *bound = *advertised;
    } else if (address_is_loopback(bound)) {
        *bound = address_from_ipv4(&(struct in_addr){INADDR_ANY}, 0);
    }
    if (address_is_wildcard(bound) && !address_is_ipv4(advertised)) *bound = (struct address){0};
    bound->port = port;
    return true;
}

static void choose_name(struct binding *binding, const struct options *options) {
    struct address own = binding->advertised;
    if (!options->socket_path && options->port) own.port = (uint16_t)options->port;
    char host[NODE_NAME_BYTES / 2 + 1] = "";
    if (address_is_wildcard(&binding->bound) && gethostname(host, sizeof host - 1) == 0)
        (void)snprintf(binding->default_name, NODE_NAME_BYTES, "%s:%u", host, own.port);
    else
        (void)snprintf(binding->default_name, NODE_NAME_BYTES, "%s", address_format(&own).text);
}

bool binding_open(struct binding *binding, const struct options *options, struct resolver *resolver,
                  bool has_key, struct failure *failure) {
    *binding = (struct binding){.tcp_fd = -1, .udp_fd = -1};
    if (!choose_addresses(binding, options, resolver, failure)) return false;
    if (!has_key && !address_is_loopback(&binding->bound))
        return failure_set(failure,
                           "the peer port %s is beyond loopback, so it needs a cluster key: run "
                           "`warmring keygen FILE` once, and give every node --key-file FILE",
                           address_format(&binding->bound).text);
    choose_name(binding, options);
    struct failure cause;
    binding->tcp_fd = socket_listen_tcp(&binding->bound, BACKLOG, true, &cause);
    if (binding->tcp_fd >= 0) binding->udp_fd = socket_bind_udp(&binding->bound, &cause);
    return binding->udp_fd >= 0 || failure_set(failure, "--peer-port: %s", cause.text);
}

void binding_close(struct binding *binding) {
    if (binding->tcp_fd >= 0) close(binding->tcp_fd);
    if (binding->udp_fd >= 0) close(binding->udp_fd);
    binding->tcp_fd = binding->udp_fd = -1;
}

bool binding_can_reach(const struct binding *binding, const struct address *address) {
    const struct address *bound = &binding->bound;
    if (address_is_wildcard(bound) && !address_is_ipv4(bound)) return true;
    return address_is_ipv4(bound) == address_is_ipv4(address) &&
           (!address_is_loopback(bound) || address_is_loopback(address));
}
