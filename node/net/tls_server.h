/* The certificates and settings behind memcached's -Z. Any thread may call. */
#pragma once

#include "node/system/failure.h"

#include <openssl/types.h>
#include <stdint.h>

/* memcached's `-o ssl_*` options, with its numbering. The strings must outlive the server. */
struct tls_server_config {
    const char *chain_cert; /* ssl_chain_cert; never NULL */
    const char *key;        /* ssl_key; NULL: it is in `chain_cert` */
    const char *ca_cert;    /* ssl_ca_cert; with NULL, no client certificate passes */
    const char *ciphers;    /* ssl_ciphers, or NULL */
    uint32_t key_format;    /* ssl_keyformat: 1 PEM (the default), 2 DER */
    uint32_t verify_mode;   /* ssl_verify_mode: 0 none, 1 request, 2 require, 3 require once */
    uint32_t min_version;   /* ssl_min_version: 0 to 3 for TLS 1.0 to 1.3; the default is 2 */
    bool session_cache;     /* ssl_session_cache */
};

/* Whether a listener wants client certificates: `-l host`, `-l btls:host` or `-l mtls:host`. */
enum tls_verify { TLS_VERIFY_AS_CONFIGURED, TLS_VERIFY_NEVER, TLS_VERIFY_ALWAYS };

struct tls_server;

struct tls_server *tls_server_create(const struct tls_server_config *config,
                                     struct failure *failure);
void tls_server_destroy(struct tls_server *server); /* NULL is allowed */

/* Reads the files again, for new connections, which then resume no earlier session. After a failure
 * the old ones stay in use. */
bool tls_server_reload(struct tls_server *server, struct failure *failure);

/* For conn_open. Never NULL. */
SSL *tls_server_accept(struct tls_server *server, enum tls_verify verify);
