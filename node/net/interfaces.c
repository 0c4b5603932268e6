#include "node/net/interfaces.h"

#include "node/net/socket.h"

#include <ifaddrs.h>
#include <linux/in6.h>
#include <net/if.h>
#include <stdio.h>
#include <unistd.h>

/* Whether a line of the kernel's route table is a default route through the interface. */
static bool is_default_route(const char *line, bool ipv4, const char *interface) {
    char name[IF_NAMESIZE];
    char prefix[9]; /* a mask, or a length, in hexadecimal */
    int found = ipv4 ? sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name, prefix)
                     : sscanf(line, "%*s %8s %*s %*s %*s %*s %*s %*s %*s %15s", prefix, name);
    return found == 2 && !prefix[strspn(prefix, "0")] && strcmp(name, interface) == 0;
}

static bool has_default_route(const char *interface, bool ipv4) {
    FILE *table = fopen(ipv4 ? "/proc/net/route" : "/proc/net/ipv6_route", "re");
    if (!table) return false;
    bool found = false;
    for (char line[256]; !found && fgets(line, sizeof line, table);)
        found = is_default_route(line, ipv4, interface);
    (void)fclose(table);
    return found;
}

void interfaces_list(struct buffer *list) {
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces)) return;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        if (!at->ifa_addr || !(at->ifa_flags & IFF_UP)) continue;
        struct address address = socket_address_to(at->ifa_addr);
        if (!address_is_routable(&address)) continue;
        struct interface_address entry = {
            address, at->ifa_flags & IFF_RUNNING,
            has_default_route(at->ifa_name, address_is_ipv4(&address))};
        buffer_append(list, &entry, sizeof entry);
    }
    freeifaddrs(interfaces);
}

/* Binds or connects a UDP socket, and returns its own address if that worked. */
static struct address try_socket(const struct address *address, bool connecting) {
    union socket_address end;
    socklen_t size = socket_address_from(address, &end);
    int fd = socket(end.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) return (struct address){0};
    /* A temporary IPv6 address would be replaced every day. */
    (void)setsockopt(fd, IPPROTO_IPV6, IPV6_ADDR_PREFERENCES, &(int){IPV6_PREFER_SRC_PUBLIC},
                     sizeof(int));
    bool ok = (connecting ? connect(fd, &end.any, size) : bind(fd, &end.any, size)) == 0;
    struct address local = ok ? socket_local_address(fd) : (struct address){0};
    close(fd);
    return local;
}

bool interfaces_have(const struct address *address) {
    struct address any_port = *address;
    any_port.port = 0;
    return try_socket(&any_port, false).port != 0;
}

bool interfaces_route(const struct address *to, struct address *from) {
    *from = try_socket(to, true);
    return from->port && address_is_routable(from);
}
