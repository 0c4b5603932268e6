/* Addresses, names and the sockets that are bound to them. Any thread may call. Every descriptor
 * made here is non-blocking and closed on exec. */
#pragma once

#include "base/address.h"
#include "node/system/failure.h"

#include <netinet/in.h>
#include <sys/socket.h>

union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* Returns the size of `to`. An IPv4 address becomes AF_INET. */
socklen_t socket_address_from(const struct address *address, union socket_address *to);

/* Zeroed unless `from` is IPv4 or IPv6. */
struct address socket_address_to(const struct sockaddr *from);

/* The two ends of a socket. Zeroed if unknown, as for a unix socket. */
struct address socket_local_address(int fd);
struct address socket_remote_address(int fd);

enum { ADDRESSES_PER_NAME = 16 }; /* to listen on, or to dial in turn */

struct endpoint {
    char host[256];
    uint16_t port;
};

/* Parses `host`, `host:port`, `[ipv6]`, `[ipv6]:port` or a bare IPv6 address, ignoring white space
 * around it. */
bool endpoint_parse(const char *text, size_t size, uint16_t default_port, struct endpoint *endpoint,
                    struct failure *failure);

/* Whether the host is an IP address, which needs no look-up. If so, it is stored with the port. */
bool endpoint_read_ip(const struct endpoint *endpoint, struct address *address);

/* Looks the host up, which may block, and stores up to `most` distinct addresses. Returns how many;
 * 0 is a failure. */
size_t endpoint_resolve(const struct endpoint *endpoint, struct address *addresses, size_t most,
                        struct failure *failure);

/* Parses, and then resolves. */
size_t endpoint_look_up(const char *text, uint16_t default_port,
                        struct address addresses[ADDRESSES_PER_NAME], struct failure *failure);

/* These return a descriptor, or -1 with errno set as well as `failure`. */

/* Accepted sockets inherit TCP_NODELAY. With `dual_stack`, [::] takes IPv4 too. */
int socket_listen_tcp(const struct address *address, int backlog, bool dual_stack,
                      struct failure *failure);

/* Replaces a socket file that nothing listens on, and no other file. `mode` is as for chmod. */
int socket_listen_unix(const char *path, unsigned mode, int backlog, struct failure *failure);

/* [::] takes IPv4 too. */
int socket_bind_udp(const struct address *address, struct failure *failure);

/* Starts a TCP connection, with TCP_NODELAY. Returns -1 with errno set if it failed at once. */
int socket_dial(const struct address *to);

/* Whether a connection that ended with this errno, or with 0, was closed or reset by the far end.
 */
bool socket_was_cut(int error);

/* Makes a TCP connection readable only once it holds this many bytes, is full or has ended. */
void socket_set_low_water(int fd, unsigned bytes);

/* Makes a TCP connection fail once the far end has been silent for about `silence_ms`, whether it
 * is being dialled, has unacknowledged bytes or is idle. */
void socket_limit_silence(int fd, unsigned silence_ms);
