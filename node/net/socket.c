#include "node/net/socket.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { NEW_SOCKET = SOCK_NONBLOCK | SOCK_CLOEXEC };

socklen_t socket_address_from(const struct address *address, union socket_address *to) {
    if (address_is_ipv4(address)) {
        to->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address->port)};
        memcpy(&to->ipv4.sin_addr, address_ipv4_bytes(address), sizeof to->ipv4.sin_addr);
        return sizeof to->ipv4;
    }
    to->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&to->ipv6.sin6_addr, address->ip, sizeof address->ip);
    return sizeof to->ipv6;
}

struct address socket_address_to(const struct sockaddr *from) {
    struct address address = {0};
    union socket_address copy;
    if (from->sa_family == AF_INET) {
        memcpy(&copy, from, sizeof copy.ipv4);
        address = address_from_ipv4(&copy.ipv4.sin_addr, ntohs(copy.ipv4.sin_port));
    } else if (from->sa_family == AF_INET6) {
        memcpy(&copy, from, sizeof copy.ipv6);
        memcpy(address.ip, &copy.ipv6.sin6_addr, sizeof address.ip);
        address.port = ntohs(copy.ipv6.sin6_port);
    }
    return address;
}

struct address socket_local_address(int fd) {
    union socket_address end = {0};
    socklen_t size = sizeof end;
    return getsockname(fd, &end.any, &size) ? (struct address){0} : socket_address_to(&end.any);
}

struct address socket_remote_address(int fd) {
    union socket_address end = {0};
    socklen_t size = sizeof end;
    return getpeername(fd, &end.any, &size) ? (struct address){0} : socket_address_to(&end.any);
}

static bool parse_port(const char *at, const char *end, uint16_t *port) {
    uint32_t number = 0;
    for (; at < end && isdigit((uint8_t)*at) && number <= UINT16_MAX; at++)
        number = number * 10 + (uint32_t)(*at - '0');
    *port = (uint16_t)number;
    return at == end && number && number <= UINT16_MAX;
}

static bool is_host(const char *at, const char *end) {
    for (const char *c = at; c < end; c++)
        if (!isalnum((uint8_t)*c) && (!*c || !strchr(".-_:%", *c))) return false;
    return at < end;
}

bool endpoint_parse(const char *text, size_t size, uint16_t default_port, struct endpoint *endpoint,
                    struct failure *failure) {
    const char *end = text + size;
    while (text < end && isspace((uint8_t)*text)) text++;
    while (text < end && isspace((uint8_t)end[-1])) end--;
    size = (size_t)(end - text);
    const char *host = text;
    const char *host_end = end;
    const char *rest = end;
    const char *colon = memchr(text, ':', size);
    const char *bracket = memchr(text, ']', size);
    if (bracket && *text == '[') {
        host++;
        host_end = bracket;
        rest = bracket + 1;
    } else if (colon && colon == memrchr(text, ':', size)) {
        host_end = rest = colon;
    }
    int shown = (int)MIN_OF(size, sizeof endpoint->host);
    *endpoint = (struct endpoint){.port = default_port};
    if (!is_host(host, host_end) || (size_t)(host_end - host) >= sizeof endpoint->host ||
        (rest < end && *rest != ':') || memchr(text, '/', size))
        return failure_set(failure, "'%.*s' is not a host, host:port or [IPv6]:port", shown, text);
    if (rest < end && !parse_port(rest + 1, end, &endpoint->port))
        return failure_set(failure, "the port in '%.*s' is not from 1 to 65535", shown, text);
    memcpy(endpoint->host, host, (size_t)(host_end - host));
    return true;
}

bool endpoint_read_ip(const struct endpoint *endpoint, struct address *address) {
    struct in_addr ipv4;
    *address = (struct address){.port = endpoint->port};
    if (inet_pton(AF_INET, endpoint->host, &ipv4) != 1)
        return inet_pton(AF_INET6, endpoint->host, address->ip) == 1;
    *address = address_from_ipv4(&ipv4, endpoint->port);
    return true;
}

size_t endpoint_resolve(const struct endpoint *endpoint, struct address *addresses, size_t most,
                        struct failure *failure) {
    struct addrinfo *found = NULL;
    int error =
        getaddrinfo(endpoint->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error) {
        failure_set(failure, "cannot resolve '%s': %s", endpoint->host,
                    error == EAI_SYSTEM ? strerror(errno) : gai_strerror(error));
        return 0;
    }
    size_t count = 0;
    for (const struct addrinfo *entry = found; entry && count < most; entry = entry->ai_next) {
        addresses[count] = socket_address_to(entry->ai_addr);
        addresses[count].port = endpoint->port;
        size_t first = 0;
        while (!address_equal(&addresses[first], &addresses[count])) first++;
        count += first == count;
    }
    freeaddrinfo(found);
    return count;
}

size_t endpoint_look_up(const char *text, uint16_t default_port,
                        struct address addresses[ADDRESSES_PER_NAME], struct failure *failure) {
    struct endpoint endpoint;
    if (!endpoint_parse(text, strlen(text), default_port, &endpoint, failure)) return 0;
    return endpoint_resolve(&endpoint, addresses, ADDRESSES_PER_NAME, failure);
}

static void set_option(int fd, int level, int name, int value) {
    (void)setsockopt(fd, level, name, &value, sizeof value);
}

/* Closes `fd`, keeping errno, and returns -1. */
static int give_up(int fd) {
    int error = errno;
    if (fd >= 0) close(fd);
    errno = error;
    return -1;
}

static int give_up_listening(int fd, const char *where, const char *kind, struct failure *failure) {
    int error = errno;
    failure_set(failure, "cannot listen on %s%s: %s", where, kind, strerror(error));
    errno = error;
    return give_up(fd);
}

static int open_bound(const struct address *address, int type, bool dual_stack) {
    union socket_address local;
    socklen_t size = socket_address_from(address, &local);
    int fd = socket(local.any.sa_family, type | NEW_SOCKET, 0);
    if (fd < 0) return -1;
    if (local.any.sa_family == AF_INET6) set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, !dual_stack);
    if (type == SOCK_STREAM) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
    return bind(fd, &local.any, size) ? give_up(fd) : fd;
}

int socket_listen_tcp(const struct address *address, int backlog, bool dual_stack,
                      struct failure *failure) {
    struct address_text where = address_format(address);
    int fd = open_bound(address, SOCK_STREAM, dual_stack);
    return fd < 0 || listen(fd, backlog) ? give_up_listening(fd, where.text, "", failure) : fd;
}

int socket_bind_udp(const struct address *address, struct failure *failure) {
    struct address_text where = address_format(address);
    int fd = open_bound(address, SOCK_DGRAM, true);
    return fd < 0 ? give_up_listening(fd, where.text, " (UDP)", failure) : fd;
}

static void remove_if_abandoned(const struct sockaddr_un *local) {
    struct stat file;
    if (lstat(local->sun_path, &file) || !S_ISSOCK(file.st_mode)) return;
    int probe = socket(AF_UNIX, SOCK_STREAM | NEW_SOCKET, 0);
    if (probe < 0) return;
    if (connect(probe, (const struct sockaddr *)local, sizeof *local) && errno == ECONNREFUSED)
        unlink(local->sun_path);
    close(probe);
}

int socket_listen_unix(const char *path, unsigned mode, int backlog, struct failure *failure) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof local.sun_path) {
        errno = ENAMETOOLONG;
        return give_up_listening(-1, path, "", failure);
    }
    memcpy(local.sun_path, path, strlen(path));
    remove_if_abandoned(&local);
    int fd = socket(AF_UNIX, SOCK_STREAM | NEW_SOCKET, 0);
    /* Nobody can connect before listen(), so the mode is in force from the first client. */
    if (fd < 0 || bind(fd, (const struct sockaddr *)&local, sizeof local) || chmod(path, mode) ||
        listen(fd, backlog))
        return give_up_listening(fd, path, "", failure);
    return fd;
}

int socket_dial(const struct address *to) {
    union socket_address remote;
    socklen_t size = socket_address_from(to, &remote);
    int fd = socket(remote.any.sa_family, SOCK_STREAM | NEW_SOCKET, 0);
    if (fd < 0) return -1;
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    /* Or the port that the kernel picks could keep a node on this host from listening there. */
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    return connect(fd, &remote.any, size) && errno != EINPROGRESS ? give_up(fd) : fd;
}

bool socket_was_cut(int error) {
    return !error || error == ECONNRESET || error == EPIPE;
}

void socket_set_low_water(int fd, unsigned bytes) {
    set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)bytes);
}

void socket_limit_silence(int fd, unsigned silence_ms) {
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, (int)MAX_OF(silence_ms / 1000, 1U));
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (int)silence_ms);
}
