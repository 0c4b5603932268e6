/* A peer's IP address and port, as plain data. */
#pragma once

#include "base/array.h"
#include "base/fields.h"

struct address {
    uint8_t ip[16]; /* IPv6, with IPv4 mapped as ::ffff:a.b.c.d */
    uint16_t port;  /* 0: no address */
};

typedef ARRAY_OF(struct address) address_array;

struct address_text {
    char text[56];
};

/* Of two addresses, for qsort and the like. */
int address_compare(const void *a, const void *b);

bool address_equal(const struct address *a, const struct address *b);
bool address_same_ip(const struct address *a, const struct address *b);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_wildcard(const struct address *address);
bool address_is_link_local(const struct address *address); /* 169.254/16 or fe80::/10 */

/* False for a wildcard, and for an IPv6 link-local address, which needs its interface as well. */
bool address_is_routable(const struct address *address);

/* To and from the four bytes of an IPv4 address, in network order. */
struct address address_from_ipv4(const void *bytes, uint16_t port);
const uint8_t *address_ipv4_bytes(const struct address *address);

/* "10.0.0.1" or "fd00::1". */
struct address_text address_format_ip(const struct address *address);

/* "10.0.0.1:11212" or "[fd00::1]:11212". */
struct address_text address_format(const struct address *address);

/* One with port 0 is left out, and is what a missing one reads as. */
void address_put(struct map_writer *map, uint32_t key, const struct address *address);
struct address address_get(struct field field);
