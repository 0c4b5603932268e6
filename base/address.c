#include "base/address.h"

#include <arpa/inet.h>
#include <stdio.h>

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, [11] = 0xff};

int address_compare(const void *a, const void *b) {
    const struct address *left = a;
    const struct address *right = b;
    int order = memcmp(left->ip, right->ip, sizeof left->ip);
    return order ? order : left->port - right->port;
}

bool address_equal(const struct address *a, const struct address *b) {
    return a->port == b->port && address_same_ip(a, b);
}

bool address_same_ip(const struct address *a, const struct address *b) {
    return memcmp(a->ip, b->ip, sizeof a->ip) == 0;
}

bool address_is_ipv4(const struct address *address) {
    return memcmp(address->ip, ipv4_prefix, sizeof ipv4_prefix) == 0;
}

bool address_is_loopback(const struct address *address) {
    if (address_is_ipv4(address)) return *address_ipv4_bytes(address) == IN_LOOPBACKNET;
    return memcmp(address->ip, &in6addr_loopback, sizeof address->ip) == 0;
}

bool address_is_wildcard(const struct address *address) {
    size_t skip = address_is_ipv4(address) ? sizeof ipv4_prefix : 0;
    return memcmp(address->ip + skip, &in6addr_any, sizeof address->ip - skip) == 0;
}

bool address_is_link_local(const struct address *address) {
    if (address_is_ipv4(address)) return memcmp(address_ipv4_bytes(address), "\xa9\xfe", 2) == 0;
    return address->ip[0] == 0xfe && (address->ip[1] & 0xc0) == 0x80;
}

bool address_is_routable(const struct address *address) {
    return !address_is_wildcard(address) &&
           (address_is_ipv4(address) || !address_is_link_local(address));
}

struct address address_from_ipv4(const void *bytes, uint16_t port) {
    struct address address = {.port = port};
    memcpy(address.ip, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(address.ip + sizeof ipv4_prefix, bytes, sizeof address.ip - sizeof ipv4_prefix);
    return address;
}

const uint8_t *address_ipv4_bytes(const struct address *address) {
    return address->ip + sizeof ipv4_prefix;
}

struct address_text address_format_ip(const struct address *address) {
    struct address_text out;
    bool ipv4 = address_is_ipv4(address);
    const uint8_t *ip = ipv4 ? address_ipv4_bytes(address) : address->ip;
    CHECK(inet_ntop(ipv4 ? AF_INET : AF_INET6, ip, out.text, sizeof out.text));
    return out;
}

struct address_text address_format(const struct address *address) {
    struct address_text out;
    bool ipv4 = address_is_ipv4(address);
    (void)snprintf(out.text, sizeof out.text, "%s%.45s%s:%u", ipv4 ? "" : "[",
                   address_format_ip(address).text, ipv4 ? "" : "]", address->port);
    return out;
}

/* The 4 or 16 bytes of the IP address, and then the port, big-endian. */
void address_put(struct map_writer *map, uint32_t key, const struct address *address) {
    uint8_t bytes[sizeof address->ip + 2];
    memcpy(bytes, address->ip, sizeof address->ip);
    bytes[sizeof address->ip] = (uint8_t)(address->port >> 8);
    bytes[sizeof address->ip + 1] = (uint8_t)address->port;
    size_t skip = address_is_ipv4(address) ? sizeof ipv4_prefix : 0;
    if (address->port) map_put_bytes(map, key, bytes + skip, sizeof bytes - skip);
}

struct address address_get(struct field field) {
    struct address address = {0};
    size_t size = 0;
    const uint8_t *bytes = (const uint8_t *)field_bytes(field, sizeof address.ip + 2, &size);
    if (!size) return address;
    size_t ip_size = size - 2;
    if (ip_size != sizeof address.ip && ip_size != sizeof address.ip - sizeof ipv4_prefix) {
        field_fail(field);
        return address;
    }
    memcpy(address.ip, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(address.ip + sizeof address.ip - ip_size, bytes, ip_size);
    address.port = (uint16_t)(bytes[ip_size] << 8 | bytes[ip_size + 1]);
    return address;
}
