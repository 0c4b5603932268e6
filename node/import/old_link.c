#include "node/import/old_link.h"

#include "node/disk/secret_file.h"
#include "node/net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <unistd.h>

enum {
    DEFAULT_PORT = 11211,
    CONNECT_MS = 5000,
    SILENCE_S = 30,
    READ_BYTES = 64 << 10,
    MOST_LINE_BYTES = 4 << 10,
};

static const char *take_login(void *context, const char *line, size_t size) {
    struct buffer *login = context;
    const char *colon = memchr(line, ':', size);
    if (!colon) return "has no colon";
    if (buffer_size(login)) return NULL;
    buffer_append(login, line, size);
    buffer_data(login)[colon - line] = ' ';
    return NULL;
}

static const char *describe_tls_error(void) {
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    return reason ? reason : "no answer";
}

static bool load_tls(struct old_access *access, const struct old_access_files *files,
                     struct failure *failure) {
    SSL_CTX *tls = access->tls = SSL_CTX_new(TLS_client_method());
    CHECK(tls);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER, NULL);
    if (!files->ca_file)
        SSL_CTX_set_default_verify_paths(tls);
    else if (!SSL_CTX_load_verify_file(tls, files->ca_file))
        return failure_set(failure, "cannot use %s: %s", files->ca_file, describe_tls_error());
    if (files->cert_file && (!SSL_CTX_use_certificate_chain_file(tls, files->cert_file) ||
                             !SSL_CTX_use_PrivateKey_file(tls, files->cert_file, SSL_FILETYPE_PEM)))
        return failure_set(failure, "%s must hold a certificate and its key: %s", files->cert_file,
                           describe_tls_error());
    return true;
}

bool old_access_load(struct old_access *access, const struct old_access_files *files,
                     struct failure *failure) {
    struct secret_file logins = {files->auth_file, "the login file", "user:password", "",
                                 take_login,       &access->login};
    return (!files->auth_file || secret_file_read(&logins, failure)) &&
           (!(files->tls || files->ca_file || files->cert_file) ||
            load_tls(access, files, failure));
}

void old_access_free(struct old_access *access) {
    SSL_CTX_free(access->tls);
    buffer_free(&access->login);
}

bool old_link_fail(struct old_link *link, const char *format, ...) {
    char cause[sizeof link->failure->text];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return failure_set(link->failure, "%s: %s", link->name, cause);
}

/* Returns a blocking socket, or -1 with errno set. */
static int connect_to(const struct address *address) {
    int fd = socket_dial(address);
    if (fd < 0) return -1;
    int error = ETIMEDOUT;
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, CONNECT_MS) == 1)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        close(fd);
        errno = error;
        return -1;
    }
    struct timeval limit = {.tv_sec = SILENCE_S};
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    return fd;
}

static bool start_tls(struct old_link *link, SSL_CTX *tls, const struct endpoint *endpoint) {
    link->bio = BIO_push(BIO_new_ssl(tls, true), link->bio);
    SSL *ssl = NULL;
    BIO_get_ssl(link->bio, &ssl);
    char host[sizeof endpoint->host];
    memcpy(host, endpoint->host, sizeof host);
    CHECK(ssl && SSL_set1_host(ssl, host));
    if (!endpoint_read_ip(endpoint, &(struct address){0})) SSL_set_tlsext_host_name(ssl, host);
    if (BIO_do_handshake(link->bio) == 1) return true;
    long verdict = SSL_get_verify_result(ssl);
    return verdict == X509_V_OK
               ? old_link_fail(link, "TLS failed: %s", describe_tls_error())
               : old_link_fail(link, "its certificate is refused: %s; see --tls-ca",
                               X509_verify_cert_error_string(verdict));
}

/* A login looks like a set, so it goes only to a server that has asked for one. */
static bool log_in(struct old_link *link, const struct buffer *login) {
    if (!buffer_size(login)) return old_link_fail(link, "it needs a login; see --auth-file");
    struct buffer request = {0};
    buffer_printf(&request, "set login 0 0 %zu\r\n%.*s", buffer_size(login),
                  (int)buffer_size(login), buffer_data(login));
    const char *reply = old_link_ask(link, buffer_data(&request));
    buffer_free(&request);
    return reply && (strcmp(reply, "STORED") == 0 || old_link_fail(link, "it refused the login"));
}

/* The spaces fill the header that a server of TLS or of the binary protocol would wait for. */
static bool greet(struct old_link *link, const struct old_access *access) {
    const char *reply = old_link_ask(link, "mn                        ");
    if (!reply)
        return old_link_fail(link,
                             "it does not answer in the text protocol; it may need %s, or "
                             "allow only the binary one (-S, -B), which cannot list keys",
                             access->tls ? "--tls-cert" : "--tls");
    if (strstr(reply, "CLIENT_ERROR")) {
        if (!log_in(link, &access->login)) return false;
        reply = old_link_ask(link, "mn");
    }
    return reply && (strcmp(reply, "MN") == 0 ||
                     old_link_fail(link, "it is not memcached 1.6 or later: it said '%s'", reply));
}

bool old_link_open(struct old_link *link, const struct old_access *access) {
    struct endpoint endpoint;
    struct address addresses[ADDRESSES_PER_NAME];
    if (!endpoint_parse(link->name, strlen(link->name), DEFAULT_PORT, &endpoint, link->failure))
        return false;
    size_t count = endpoint_resolve(&endpoint, addresses, ADDRESSES_PER_NAME, link->failure);
    int fd = -1;
    for (size_t i = 0; i < count && fd < 0; i++) fd = connect_to(&addresses[i]);
    if (fd < 0) return count && old_link_fail(link, "cannot connect: %s", strerror(errno));
    link->address = socket_remote_address(fd);
    link->bio = BIO_new_socket(fd, BIO_CLOSE);
    CHECK(link->bio);
    return (!access->tls || start_tls(link, access->tls, &endpoint)) && greet(link, access);
}

void old_link_close(struct old_link *link) {
    BIO_free_all(link->bio);
    link->bio = NULL;
    buffer_free(&link->input);
}

static bool fail_to_move_bytes(struct old_link *link) {
    return BIO_should_retry(link->bio) ? old_link_fail(link, "no answer in %d s", SILENCE_S)
                                       : old_link_fail(link, "it closed the connection");
}

bool old_link_send(struct old_link *link, const void *data, size_t size) {
    for (size_t done = 0, written = 0; done < size; done += written)
        if (!BIO_write_ex(link->bio, (const char *)data + done, size - done, &written))
            return fail_to_move_bytes(link);
    return true;
}

/* Stopping and continuing this process interrupts a read that has a time limit. */
static bool read_more(struct old_link *link) {
    char *at = buffer_reserve(&link->input, READ_BYTES);
    size_t size = 0;
    errno = 0;
    if (!BIO_read_ex(link->bio, at, READ_BYTES, &size))
        return errno == EINTR || fail_to_move_bytes(link);
    buffer_commit(&link->input, at + size);
    return true;
}

const char *old_link_read_line(struct old_link *link, size_t *size) {
    struct buffer *input = &link->input;
    char *end = NULL;
    while (!buffer_size(input) || !(end = memchr(buffer_data(input), '\n', buffer_size(input))))
        if (buffer_size(input) > MOST_LINE_BYTES ? !old_link_fail(link, "it sent an endless line")
                                                 : !read_more(link))
            return NULL;
    char *line = buffer_data(input);
    buffer_consume(input, (size_t)(end + 1 - line));
    if (end > line && end[-1] == '\r') end--;
    *end = '\0';
    *size = (size_t)(end - line);
    return line;
}

const char *old_link_read_bytes(struct old_link *link, size_t size) {
    while (buffer_size(&link->input) < size + 2)
        if (!read_more(link)) return NULL;
    const char *bytes = buffer_data(&link->input);
    buffer_consume(&link->input, size + 2);
    if (memcmp(bytes + size, "\r\n", 2) == 0) return bytes;
    old_link_fail(link, "a value is not of the size that it gave");
    return NULL;
}

const char *old_link_ask(struct old_link *link, const char *line) {
    struct buffer request = {0};
    buffer_printf(&request, "%s\r\n", line);
    bool is_sent = old_link_send(link, buffer_data(&request), buffer_size(&request));
    buffer_free(&request);
    return is_sent ? old_link_read_line(link, &(size_t){0}) : NULL;
}
