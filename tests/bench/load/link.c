#include "tests/bench/load/link.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <stdbool.h>
#include <unistd.h>

enum { READ_BYTES_MIN = 4096, HANDSHAKE_SECONDS = 20 };

void link_open(struct link *link, const struct sockaddr_in *to, SSL_CTX *tls) {
    link->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (link->fd < 0 || connect(link->fd, (const struct sockaddr *)to, sizeof *to))
        err(1, "connecting to port %u", ntohs(to->sin_port));
    setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (tls) {
        struct timeval limit = {.tv_sec = HANDSHAKE_SECONDS};
        setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
        link->tls = SSL_new(tls);
        if (!link->tls || !SSL_set_fd(link->tls, link->fd) || SSL_connect(link->tls) != 1)
            errx(1, "the TLS handshake failed");
        SSL_set_mode(link->tls, SSL_MODE_ENABLE_PARTIAL_WRITE);
        SSL_set_read_ahead(link->tls, 1);
    }
    fcntl(link->fd, F_SETFL, O_NONBLOCK);
}

void link_close(struct link *link) {
    if (link->tls) SSL_shutdown(link->tls);
    SSL_free(link->tls);
    link->tls = NULL;
    close(link->fd);
}

/* The bytes that a read or write moved: 0 if it would have blocked. */
static size_t moved(const struct link *link, ssize_t result) {
    if (result > 0) return (size_t)result;
    if (link->tls) {
        int error = SSL_get_error(link->tls, (int)result);
        if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) return 0;
    } else if (result < 0 && errno == EAGAIN) {
        return 0;
    }
    errx(1, "the server closed the connection");
}

void link_send(struct link *link) {
    for (size_t size; (size = buffer_size(&link->out));) {
        const char *data = buffer_data(&link->out);
        size_t sent = moved(link, link->tls ? SSL_write(link->tls, data, (int)size)
                                            : send(link->fd, data, size, 0));
        if (!sent) return;
        buffer_consume(&link->out, sent);
    }
}

void link_receive(struct link *link) {
    for (bool more = true; more;) {
        char *at = buffer_reserve(&link->in, READ_BYTES_MIN);
        size_t room = link->in.capacity - link->in.end;
        size_t size = moved(link, link->tls ? SSL_read(link->tls, at, (int)room)
                                            : recv(link->fd, at, room, 0));
        buffer_commit(&link->in, at + size);
        more = size && (link->tls ? SSL_has_pending(link->tls) : size == room);
    }
}
