/* TLS over one non-blocking socket: the part of a conn that talks to OpenSSL.
 *
 * OpenSSL never sees the socket. Its writes always succeed, because what the kernel will not take
 * is kept here, and its reads stop as soon as the kernel is known to have no more. */
#pragma once

#include "base/outbox.h"

#include <openssl/types.h>
#include <stdbool.h>
#include <sys/types.h>

enum { TLS_REKEY_RECORDS = 1 << 23 }; /* below the AES-GCM limit of RFC 8446, section 5.5 */

/* Others may read `ended`, `error`, `reason` and `first_byte`, and set `batch_bytes`. */
struct tls_stream {
    SSL *ssl;
    struct buffer unsent; /* records that the kernel has not taken */
    const char *reason;   /* OpenSSL's words for an EPROTO */
    int fd;
    int error;            /* an errno; nothing is sent after one */
    uint32_t batch_bytes; /* of records in one write, and so about the most that is `unsent` */
    uint32_t records_since_rekey;
    uint8_t receives_left; /* in the call under way */
    uint8_t first_byte;    /* received: it tells a plain-text peer from a failed handshake */
    bool ended;            /* nothing more will be read */
    bool has_more;         /* the last read stopped short of what OpenSSL holds */
    bool corked;           /* another record follows at once */
    bool socket_full;
};

/* Takes over `ssl`, which is set to connect or to accept, but not `fd`. */
struct tls_stream *tls_stream_create(SSL *ssl, int fd);

/* Says goodbye if the stream is healthy. NULL is allowed. */
void tls_stream_destroy(struct tls_stream *stream);

/* Goes on with the handshake, and returns whether it is done. If not, see `ended`. */
bool tls_stream_shake(struct tls_stream *stream);

/* As conn_read. */
ssize_t tls_stream_read(struct tls_stream *stream, void *to, size_t room);

/* Whether a read would give something even if the socket is not readable. */
static inline bool tls_stream_has_news(const struct tls_stream *stream) {
    return stream->has_more || stream->ended;
}

/* Both return whether the kernel now has everything. If not, see `error`. */
bool tls_stream_send(struct tls_stream *stream, struct outbox *outbox);
bool tls_stream_flush(struct tls_stream *stream);

/* OpenSSL's words for the first of this thread's errors, all of which it clears. */
const char *tls_take_error(void);
