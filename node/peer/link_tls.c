#include "node/peer/link_tls.h"

#include "base/check.h"

#include <openssl/ssl.h>
#include <string.h>

static const struct keyring *keyring_of(const SSL *ssl) {
    return SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
}

static SSL_SESSION *session_for(SSL *ssl, const struct cluster_key *key) {
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, aes_128_gcm_sha256);
    SSL_SESSION *session = SSL_SESSION_new();
    CHECK(cipher && session && SSL_SESSION_set1_master_key(session, key->link, KEY_BYTES) &&
          SSL_SESSION_set_cipher(session, cipher) &&
          SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION));
    return session;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **identity, size_t *size,
                     SSL_SESSION **session) {
    (void)digest;
    const struct cluster_key *key = SSL_get_app_data(ssl);
    *identity = (const unsigned char *)&key->label;
    *size = sizeof key->label;
    *session = session_for(ssl, key);
    return 1;
}

static int find_key(SSL *ssl, const unsigned char *identity, size_t size, SSL_SESSION **session) {
    struct key_label label;
    if (size != sizeof label) return 0;
    memcpy(&label, identity, size);
    const struct keyring *keyring = keyring_of(ssl);
    struct tls_dialler *dialler = SSL_get_app_data(ssl);
    const struct cluster_key *key = keyring_find_gateway(keyring, label.used);
    dialler->is_gateway |= key != NULL; /* one handshake may offer several keys */
    if (!key) key = keyring_find(keyring, label.used);
    *session = key ? session_for(ssl, key) : NULL;
    dialler->will_retry =
        !key && (keyring_find(keyring, label.other) || keyring_find_gateway(keyring, label.other));
    return key != NULL;
}

SSL_CTX *link_tls_create(const struct keyring *keyring) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    CHECK(context && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
          SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
          SSL_CTX_set_num_tickets(context, 0) && SSL_CTX_set_app_data(context, (void *)keyring));
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_default_read_buffer_len(context, LINK_TLS_BATCH_BYTES);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    return context;
}

SSL *link_tls_dial(SSL_CTX *context, size_t key_index) {
    SSL *ssl = SSL_new(context);
    CHECK(ssl && SSL_set_app_data(ssl, (void *)&keyring_of(ssl)->keys[key_index]));
    /* No authority is trusted, so a server that shows a certificate instead of the key fails. */
    SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
    SSL_set_connect_state(ssl);
    return ssl;
}

SSL *link_tls_accept(SSL_CTX *context, struct tls_dialler *dialler) {
    SSL *ssl = SSL_new(context);
    CHECK(ssl && SSL_set_app_data(ssl, dialler));
    SSL_set_accept_state(ssl);
    return ssl;
}
