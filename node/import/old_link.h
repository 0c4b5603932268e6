/* A blocking connection to an old server, logged in and known to speak the meta protocol. Every
 * wait is limited. After a failure, which names the server, it can only be closed. */
#pragma once

#include "base/address.h"
#include "base/buffer.h"
#include "node/system/failure.h"

#include <openssl/types.h>

/* What is not used is NULL. */
struct old_access_files {
    bool tls;
    const char *ca_file, *cert_file; /* the second also has the private key */
    const char *auth_file;           /* its first line is user:password */
};

struct old_access {
    SSL_CTX *tls;        /* or NULL */
    struct buffer login; /* "user password", or empty */
};

/* `access` starts zeroed, and needs freeing whatever happens. */
bool old_access_load(struct old_access *access, const struct old_access_files *files,
                     struct failure *failure);
void old_access_free(struct old_access *access);

struct old_link {
    const char *name; /* host[:port] */
    struct failure *failure;
    struct address address; /* that answered */
    BIO *bio;
    struct buffer input;
};

/* Set `name` and `failure`, and zero the rest. It needs closing whatever happens, and can then be
 * opened again. */
bool old_link_open(struct old_link *link, const struct old_access *access);
void old_link_close(struct old_link *link);

bool old_link_send(struct old_link *link, const void *data, size_t size);

/* These return NULL on a failure. What they give lasts until the next call. The line has a
 * terminator in place of its end. The bytes must be followed by a line end, which is skipped. */
const char *old_link_read_line(struct old_link *link, size_t *size);
const char *old_link_read_bytes(struct old_link *link, size_t size);

/* Sends a line, and reads one. */
const char *old_link_ask(struct old_link *link, const char *line);

/* Always false. */
__attribute__((format(printf, 2, 3))) bool old_link_fail(struct old_link *link, const char *format,
                                                         ...);
