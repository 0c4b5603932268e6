/* TLS 1.3 for peer and admin links, with the cluster key as an external pre-shared key (RFC 8446,
 * section 2.2) and a fresh key exchange for each link. There are no certificates: a handshake ends
 * well only if both ends hold the key. Any thread may call. */
#pragma once

#include "node/peer/keyring.h"

#include <openssl/types.h>

/* Of records in one system call. A large value that takes several wakes its receiver for each. */
enum { LINK_TLS_BATCH_BYTES = 128 << 10 };

/* `keyring` has a key, and outlives the result. Release it with SSL_CTX_free. */
SSL_CTX *link_tls_create(const struct keyring *keyring);

/* For conn_dial, using one of the keyring's keys. */
SSL *link_tls_dial(SSL_CTX *context, size_t key_index);

/* What a handshake has shown of the dialler. */
struct tls_dialler {
    bool will_retry; /* it tried a key that is not here, but also holds one that is */
    bool is_gateway; /* it offered a gateway key, so it may hold nothing more */
};

/* For conn_open. `dialler` starts zeroed, and is written during the handshake. */
SSL *link_tls_accept(SSL_CTX *context, struct tls_dialler *dialler);
