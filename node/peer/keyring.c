#include "node/peer/keyring.h"

#include "node/disk/file.h"
#include "node/disk/secret_file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/kdf.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <unistd.h>

enum { SHORTEST_KEY = 32 };

void key_derive(const void *secret, size_t secret_size, const void *purpose, size_t purpose_size,
                uint8_t *key, size_t key_size) {
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)secret, secret_size),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)purpose, purpose_size),
        OSSL_PARAM_construct_end(),
    };
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(kdf);
    CHECK(context && EVP_KDF_derive(context, key, key_size, parameters) == 1);
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(kdf);
}

static void derive_for(const char *purpose, const char *line, size_t size, uint8_t *key,
                       size_t key_size) {
    key_derive(line, size, purpose, strlen(purpose), key, key_size);
}

static void put_hex(const uint8_t secret[KEY_BYTES], char text[KEY_TEXT_BYTES]) {
    CHECK(OPENSSL_buf2hexstr_ex(text, KEY_TEXT_BYTES, NULL, secret, KEY_BYTES, '\0') == 1);
}

/* Sets keys[index], and has it and the first name each other. */
static void derive_key(const char *line, size_t size, struct cluster_key *keys, size_t index) {
    struct cluster_key *key = &keys[index];
    derive_for("warmring key id", line, size, key->label.used, KEY_ID_BYTES);
    derive_for("warmring links", line, size, key->link, sizeof key->link);
    derive_for("warmring gossip", line, size, key->gossip, sizeof key->gossip);
    memcpy(key->label.other, keys->label.used, KEY_ID_BYTES);
    memcpy(keys->label.other, key->label.used, KEY_ID_BYTES);
}

static void derive_gateway_key(const char *line, size_t size, struct keyring *keyring) {
    uint8_t secret[KEY_BYTES];
    derive_for("warmring gateway", line, size, secret, sizeof secret);
    char *derived = keyring->gateway_lines[keyring->count];
    put_hex(secret, stpcpy(derived, GATEWAY_KEY_PREFIX));
    OPENSSL_cleanse(secret, sizeof secret);
    derive_key(derived, strlen(derived), keyring->gateway_keys, keyring->count);
}

static const char *add_key(void *context, const char *line, size_t size) {
    struct keyring *keyring = context;
    for (const char *at = line; at < line + size; at++)
        if (*at <= ' ' || *at > '~') return "has a space or a byte that is not ASCII text";
    if (size < SHORTEST_KEY) return "is shorter than 32 characters";
    bool is_gateway = memcmp(line, GATEWAY_KEY_PREFIX, strlen(GATEWAY_KEY_PREFIX)) == 0;
    if (keyring->count && is_gateway != keyring->is_gateway)
        return "mixes a gateway key with a cluster key";
    uint8_t id[KEY_ID_BYTES];
    derive_for("warmring key id", line, size, id, sizeof id);
    if (keyring_find(keyring, id)) return NULL;
    if (keyring->count == KEYRING_MAX_KEYS) return "is a third key, and two are the most";
    derive_key(line, size, keyring->keys, keyring->count);
    if (!is_gateway) derive_gateway_key(line, size, keyring);
    keyring->is_gateway = is_gateway;
    keyring->count++;
    return NULL;
}

bool keyring_load(struct keyring *keyring, const char *path, struct failure *failure) {
    *keyring = (struct keyring){0};
    return secret_file_read(&(struct secret_file){path, "the key file", "key",
                                                  "; `warmring keygen` makes a key", add_key,
                                                  keyring},
                            failure);
}

static const struct cluster_key *find(const struct cluster_key *keys, size_t count,
                                      const uint8_t *id) {
    for (size_t i = 0; i < count; i++)
        if (memcmp(keys[i].label.used, id, KEY_ID_BYTES) == 0) return &keys[i];
    return NULL;
}

const struct cluster_key *keyring_find(const struct keyring *keyring, const uint8_t *id) {
    return find(keyring->keys, keyring->count, id);
}

const struct cluster_key *keyring_find_gateway(const struct keyring *keyring, const uint8_t *id) {
    return keyring->is_gateway ? NULL : find(keyring->gateway_keys, keyring->count, id);
}

void keyring_keep_gateway_keys(struct keyring *keyring) {
    if (!keyring->is_gateway) memcpy(keyring->keys, keyring->gateway_keys, sizeof keyring->keys);
    keyring->is_gateway = true;
}

void keyring_generate(char text[KEY_TEXT_BYTES]) {
    uint8_t secret[KEY_BYTES];
    CHECK(RAND_priv_bytes(secret, sizeof secret) == 1);
    put_hex(secret, text);
    OPENSSL_cleanse(secret, sizeof secret);
}

bool keyring_create_file(const char *path, const char *text, struct failure *failure) {
    struct buffer draft = {0};
    buffer_printf(&draft, "%s.XXXXXX", path);
    int fd = access(path, F_OK) ? mkostemp(buffer_data(&draft), O_CLOEXEC) : (errno = EEXIST, -1);
    bool ok = file_fill(fd, text, strlen(text)) && link(buffer_data(&draft), path) == 0;
    int error = errno;
    if (!ok) failure_set(failure, "cannot create the key file %s: %s", path, strerror(error));
    if (fd >= 0) unlink(buffer_data(&draft));
    buffer_free(&draft);
    errno = error;
    return ok;
}
