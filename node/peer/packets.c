#include "node/peer/packets.h"

#include "node/net/socket.h"
#include "node/system/clock.h"

enum { PACKETS_PER_TURN = 64 };

struct packets {
    uv_poll_t poll;
    struct packets_config config;
    struct datagram_crypto *crypto;

    /* The datagram being handled, and which of this host's addresses it came to. An answer must
     * come from the address that was asked. */
    struct address sender;
    size_t local_size;
    _Alignas(struct cmsghdr) char local[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static void transmit(void *context, const struct address *to, const void *data, size_t size) {
    struct packets *packets = context;
    union socket_address remote;
    struct msghdr message = {.msg_name = &remote,
                             .msg_namelen = socket_address_from(to, &remote),
                             .msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1};
    if (packets->local_size && address_equal(to, &packets->sender)) {
        message.msg_control = packets->local;
        message.msg_controllen = packets->local_size;
    }
    (void)sendmsg(packets->config.fd, &message, 0);
}

static void deliver(void *context, const void *data, size_t size) {
    const struct packets *packets = context;
    packets->config.received(packets->config.context, data, size);
}

/* Leaves the choice of interface to the routing table. */
static void forget_interface(struct cmsghdr *local) {
    size_t offset = local->cmsg_level == IPPROTO_IP ? offsetof(struct in_pktinfo, ipi_ifindex)
                                                    : offsetof(struct in6_pktinfo, ipi6_ifindex);
    memset(CMSG_DATA(local) + offset, 0, sizeof(int));
}

static bool receive_one(struct packets *packets) {
    char datagram[AGENT_PACKET_BYTES + DATAGRAM_OVERHEAD_BYTES + 1];
    union socket_address remote = {0};
    struct msghdr message = {.msg_name = &remote,
                             .msg_namelen = sizeof remote,
                             .msg_iov = &(struct iovec){datagram, sizeof datagram},
                             .msg_iovlen = 1,
                             .msg_control = packets->local,
                             .msg_controllen = sizeof packets->local};
    ssize_t size = recvmsg(packets->config.fd, &message, 0);
    if (size < 0) return false;
    struct cmsghdr *local = CMSG_FIRSTHDR(&message);
    if (local) forget_interface(local);
    packets->local_size = message.msg_controllen;
    packets->sender = socket_address_to(&remote.any);
    datagram_receive(packets->crypto, &packets->sender, datagram, (size_t)size, clock_now_ms());
    packets->local_size = 0;
    return true;
}

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)events;
    struct packets *packets = CONTAINER_OF(poll, struct packets, poll);
    if (status < 0) uv_poll_start(poll, UV_READABLE, on_readable);
    for (int i = 0; i < PACKETS_PER_TURN && receive_one(packets); i++) continue;
}

struct packets *packets_open(uv_loop_t *loop, const struct packets_config *config) {
    struct packets *packets = must_calloc(1, sizeof *packets);
    packets->config = *config;
    packets->crypto = datagram_crypto_create(config->keyring, config->log,
                                             &(struct datagram_host){transmit, deliver, packets});
    struct address bound = socket_local_address(config->fd);
    bool ipv4 = address_is_ipv4(&bound);
    if (address_is_wildcard(&bound))
        (void)setsockopt(config->fd, ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                         ipv4 ? IP_PKTINFO : IPV6_RECVPKTINFO, &(int){1}, sizeof(int));
    CHECK(uv_poll_init(loop, &packets->poll, config->fd) == 0);
    uv_poll_start(&packets->poll, UV_READABLE, on_readable);
    return packets;
}

static void on_closed(uv_handle_t *poll) {
    struct packets *packets = CONTAINER_OF(poll, struct packets, poll);
    datagram_crypto_destroy(packets->crypto);
    free(packets);
}

void packets_close(struct packets *packets) {
    uv_close((uv_handle_t *)&packets->poll, on_closed);
}

void packets_send(struct packets *packets, const struct address *to, const void *data,
                  size_t size) {
    datagram_send(packets->crypto, to, data, size, clock_now_ms());
}
