#include "node/net/tls_server.h"

#include "base/check.h"
#include "node/net/tls_stream.h"

#include <openssl/ssl.h>
#include <pthread.h>

enum { REQUIRE_CERTIFICATE = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT };

static const int verify_modes[] = {SSL_VERIFY_NONE, SSL_VERIFY_PEER, REQUIRE_CERTIFICATE,
                                   REQUIRE_CERTIFICATE | SSL_VERIFY_CLIENT_ONCE};
static const int versions[] = {TLS1_VERSION, TLS1_1_VERSION, TLS1_2_VERSION, TLS1_3_VERSION};

struct tls_server {
    struct tls_server_config config;
    pthread_mutex_t lock;
    SSL_CTX *context; /* each connection holds the one that it began with */
};

static bool cannot_use(struct failure *failure, const char *option, const char *value) {
    return failure_set(failure, "cannot use %s '%s': %s", option, value, tls_take_error());
}

static bool load_identity(SSL_CTX *context, const struct tls_server_config *config,
                          struct failure *failure) {
    const char *key = config->key ? config->key : config->chain_cert;
    int format = config->key_format == SSL_FILETYPE_ASN1 ? SSL_FILETYPE_ASN1 : SSL_FILETYPE_PEM;
    /* With no passphrase at all, OpenSSL would wait for one at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (SSL_CTX_use_certificate_chain_file(context, config->chain_cert) != 1)
        return cannot_use(failure, "ssl_chain_cert", config->chain_cert);
    if (SSL_CTX_use_PrivateKey_file(context, key, format) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return failure_set(failure,
                           "cannot use ssl_key '%s', which must hold the certificate's private "
                           "key without a passphrase: %s",
                           key, tls_take_error());
    return true;
}

static bool load_authorities(SSL_CTX *context, const char *path, struct failure *failure) {
    STACK_OF(X509_NAME) *names = NULL;
    if (SSL_CTX_load_verify_file(context, path) == 1) names = SSL_load_client_CA_file(path);
    if (!names) return cannot_use(failure, "ssl_ca_cert", path);
    SSL_CTX_set_client_CA_list(context, names);
    return true;
}

static bool configure(SSL_CTX *context, const struct tls_server_config *config,
                      struct failure *failure) {
    CHECK(config->verify_mode < COUNT_OF(verify_modes) && config->min_version < COUNT_OF(versions));
    SSL_CTX_set_min_proto_version(context, versions[config->min_version]);
    SSL_CTX_set_verify(context, verify_modes[config->verify_mode], NULL);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_session_cache_mode(context, config->session_cache ? SSL_SESS_CACHE_SERVER
                                                                  : SSL_SESS_CACHE_OFF);
    if (config->ciphers && SSL_CTX_set_cipher_list(context, config->ciphers) != 1)
        return cannot_use(failure, "ssl_ciphers", config->ciphers);
    return load_identity(context, config, failure) &&
           (!config->ca_cert || load_authorities(context, config->ca_cert, failure));
}

bool tls_server_reload(struct tls_server *server, struct failure *failure) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context) return failure_set(failure, "cannot set up TLS: %s", tls_take_error());
    bool ok = configure(context, &server->config, failure);
    if (ok) {
        pthread_mutex_lock(&server->lock);
        SSL_CTX *old = server->context;
        server->context = context;
        context = old;
        pthread_mutex_unlock(&server->lock);
    }
    SSL_CTX_free(context);
    return ok;
}

struct tls_server *tls_server_create(const struct tls_server_config *config,
                                     struct failure *failure) {
    struct tls_server *server = must_calloc(1, sizeof *server);
    server->config = *config;
    pthread_mutex_init(&server->lock, NULL);
    if (tls_server_reload(server, failure)) return server;
    tls_server_destroy(server);
    return NULL;
}

void tls_server_destroy(struct tls_server *server) {
    if (!server) return;
    SSL_CTX_free(server->context);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

SSL *tls_server_accept(struct tls_server *server, enum tls_verify verify) {
    pthread_mutex_lock(&server->lock);
    SSL *ssl = SSL_new(server->context);
    pthread_mutex_unlock(&server->lock);
    CHECK(ssl);
    if (verify != TLS_VERIFY_AS_CONFIGURED)
        SSL_set_verify(ssl, verify == TLS_VERIFY_ALWAYS ? REQUIRE_CERTIFICATE : SSL_VERIFY_NONE,
                       NULL);
    /* Resuming a session skips the check of certificates. So a session is named for the check that
     * it passed, and a listener with another one makes a full handshake. */
    unsigned char mode = (unsigned char)SSL_get_verify_mode(ssl);
    CHECK(SSL_set_session_id_context(ssl, &mode, sizeof mode) == 1);
    SSL_set_accept_state(ssl);
    return ssl;
}
