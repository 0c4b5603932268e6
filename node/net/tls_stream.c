#include "node/net/tls_stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

enum {
    RECORD_BYTES = SSL3_RT_MAX_PLAIN_LENGTH,
    BATCH_BYTES = 4 * RECORD_BYTES,
    RECORD_PIECES = 16,
    RECEIVES_PER_CALL = 16, /* so that records without plaintext cannot hold the thread */
};

static BIO_METHOD *socket_method;

const char *tls_take_error(void) {
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code)) return strerror(ERR_GET_REASON(code));
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "unknown TLS error";
}

static void end_with(struct tls_stream *stream, int error) {
    stream->ended = true;
    if (!stream->error) stream->error = error;
}

static size_t transmit(struct tls_stream *stream, const char *data, size_t size) {
    if (stream->error || stream->socket_full) return 0;
    ssize_t sent = send(stream->fd, data, size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) end_with(stream, errno);
    stream->socket_full = sent != (ssize_t)size;
    return sent < 0 ? 0 : (size_t)sent;
}

static int write_records(BIO *bio, const char *data, size_t size, size_t *written) {
    struct tls_stream *stream = BIO_get_data(bio);
    bool direct = !stream->corked && !buffer_size(&stream->unsent);
    size_t sent = direct ? transmit(stream, data, size) : 0;
    buffer_append(&stream->unsent, data + sent, size - sent);
    *written = size;
    return 1;
}

/* The end of the stream looks like a pause to OpenSSL, so that replies can still be written. */
static int read_records(BIO *bio, char *to, size_t room, size_t *size) {
    struct tls_stream *stream = BIO_get_data(bio);
    if (stream->receives_left && !stream->ended) {
        ssize_t got = recv(stream->fd, to, room, 0);
        stream->receives_left = got == (ssize_t)room ? (uint8_t)(stream->receives_left - 1) : 0;
        if (got > 0) {
            if (!stream->first_byte) stream->first_byte = (uint8_t)*to;
            BIO_clear_retry_flags(bio);
            *size = (size_t)got;
            return 1;
        }
        if (!got || errno != EAGAIN) end_with(stream, got ? errno : 0);
    }
    BIO_set_retry_read(bio);
    *size = 0;
    return 0;
}

static long control_socket(BIO *bio, int command, long number, void *pointer) {
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_socket_method(void) {
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "conn");
    CHECK(socket_method && BIO_meth_set_write_ex(socket_method, write_records) &&
          BIO_meth_set_read_ex(socket_method, read_records) &&
          BIO_meth_set_ctrl(socket_method, control_socket));
}

struct tls_stream *tls_stream_create(SSL *ssl, int fd) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    struct tls_stream *stream = must_calloc(1, sizeof *stream);
    *stream = (struct tls_stream){.ssl = ssl, .fd = fd, .batch_bytes = BATCH_BYTES};
    BIO *bio = BIO_new(socket_method);
    CHECK(bio);
    BIO_set_data(bio, stream);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_read_ahead(ssl, 1);
    SSL_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
    return stream;
}

void tls_stream_destroy(struct tls_stream *stream) {
    if (!stream) return;
    if (!stream->error && SSL_is_init_finished(stream->ssl)) SSL_shutdown(stream->ssl);
    SSL_free(stream->ssl);
    ERR_clear_error();
    buffer_free(&stream->unsent);
    free(stream);
}

/* After a call into OpenSSL that did not succeed. */
static void note_outcome(struct tls_stream *stream, int result) {
    int kind = SSL_get_error(stream->ssl, result);
    if (kind == SSL_ERROR_WANT_READ) return;
    end_with(stream, kind == SSL_ERROR_ZERO_RETURN ? 0 : EPROTO);
    stream->reason = tls_take_error();
}

bool tls_stream_shake(struct tls_stream *stream) {
    stream->receives_left = RECEIVES_PER_CALL;
    int result = SSL_do_handshake(stream->ssl);
    if (result != 1) note_outcome(stream, result);
    stream->has_more = result == 1 && SSL_has_pending(stream->ssl);
    return result == 1;
}

NOINLINE ssize_t tls_stream_read(struct tls_stream *stream, void *to, size_t room) {
    if (stream->error == EPROTO) return -1;
    stream->receives_left = RECEIVES_PER_CALL;
    size_t size = 0;
    do {
        size_t got = 0;
        if (!SSL_read_ex(stream->ssl, (char *)to + size, room - size, &got)) {
            note_outcome(stream, 0);
            stream->has_more = false;
            break;
        }
        size += got;
        stream->has_more = SSL_has_pending(stream->ssl);
    } while (size < room && (stream->has_more || stream->receives_left));
    return size || !stream->ended ? (ssize_t)size : -1;
}

static bool send_unsent(struct tls_stream *stream) {
    struct buffer *unsent = &stream->unsent;
    if (buffer_size(unsent))
        buffer_consume(unsent, transmit(stream, buffer_data(unsent), buffer_size(unsent)));
    return !buffer_size(unsent) && !stream->error;
}

bool tls_stream_flush(struct tls_stream *stream) {
    stream->socket_full = false;
    if (!send_unsent(stream)) return false;
    buffer_free(&stream->unsent);
    return true;
}

/* The next record's plaintext: in place if it is in one piece, else gathered in `spare`. */
static struct iovec next_record(const struct outbox *outbox, char *spare) {
    struct iovec pieces[RECORD_PIECES];
    size_t count = outbox_peek(outbox, pieces, COUNT_OF(pieces));
    if (count == 1 || pieces[0].iov_len >= RECORD_BYTES)
        return (struct iovec){pieces[0].iov_base, MIN_OF(pieces[0].iov_len, (size_t)RECORD_BYTES)};
    size_t size = 0;
    for (size_t i = 0; i < count && size < RECORD_BYTES; i++) {
        size_t part = MIN_OF(pieces[i].iov_len, RECORD_BYTES - size);
        memcpy(spare + size, pieces[i].iov_base, part);
        size += part;
    }
    return (struct iovec){spare, size};
}

static void seal_record(struct tls_stream *stream, struct outbox *outbox) {
    char spare[RECORD_BYTES];
    struct iovec record = next_record(outbox, spare);
    if (++stream->records_since_rekey == TLS_REKEY_RECORDS) {
        stream->records_since_rekey = 0;
        if (!SSL_key_update(stream->ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) ERR_clear_error();
    }
    stream->corked = outbox_size(outbox) > record.iov_len;
    if (stream->corked && !stream->unsent.memory)
        buffer_reserve(&stream->unsent,
                       MIN_OF(outbox_size(outbox), (size_t)stream->batch_bytes) + 1024);
    size_t written = 0;
    if (SSL_write_ex(stream->ssl, record.iov_base, record.iov_len, &written)) {
        outbox_consume(outbox, written);
    } else {
        end_with(stream, EPROTO);
        stream->reason = tls_take_error();
    }
    stream->corked = false;
}

NOINLINE bool tls_stream_send(struct tls_stream *stream, struct outbox *outbox) {
    while (send_unsent(stream)) {
        if (!outbox_size(outbox)) {
            if (stream->unsent.memory) buffer_free(&stream->unsent);
            return true;
        }
        while (outbox_size(outbox) && buffer_size(&stream->unsent) < stream->batch_bytes &&
               !stream->error)
            seal_record(stream, outbox);
    }
    return false;
}
