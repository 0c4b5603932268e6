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

static const char *add_key(void *context, const char *line, size_t size) {
    struct keyring *keyring = context;
    for (const char *at = line; at < line + size; at++)
        if (*at <= ' ' || *at > '~') return "has a space or a byte that is not ASCII text";
    if (size < SHORTEST_KEY) return "is shorter than 32 characters";
    struct cluster_key key = {0};
    derive_for("warmring key id", line, size, key.label.used, KEY_ID_BYTES);
    if (keyring_find(keyring, key.label.used)) return NULL;
    if (keyring->count == KEYRING_MAX_KEYS) return "is a third key, and two are the most";
    derive_for("warmring links", line, size, key.link, sizeof key.link);
    derive_for("warmring gossip", line, size, key.gossip, sizeof key.gossip);
    keyring->keys[keyring->count] = key;
    struct key_label *first = &keyring->keys[0].label;
    memcpy(keyring->keys[keyring->count++].label.other, first->used, KEY_ID_BYTES);
    memcpy(first->other, key.label.used, KEY_ID_BYTES);
    return NULL;
}

bool keyring_load(struct keyring *keyring, const char *path, struct failure *failure) {
    *keyring = (struct keyring){0};
    return secret_file_read(&(struct secret_file){path, "the key file", "key",
                                                  "; `warmring keygen` makes a key", add_key,
                                                  keyring},
                            failure);
}

const struct cluster_key *keyring_find(const struct keyring *keyring, const uint8_t *id) {
    for (size_t i = 0; i < keyring->count; i++)
        if (memcmp(keyring->keys[i].label.used, id, KEY_ID_BYTES) == 0) return &keyring->keys[i];
    return NULL;
}

void keyring_generate(char text[KEY_TEXT_BYTES]) {
    uint8_t secret[KEY_BYTES];
    CHECK(RAND_priv_bytes(secret, sizeof secret) == 1);
    CHECK(OPENSSL_buf2hexstr_ex(text, KEY_TEXT_BYTES, NULL, secret, sizeof secret, '\0') == 1);
    OPENSSL_cleanse(secret, sizeof secret);
}

bool keyring_create_file(const char *path, struct failure *failure) {
    char line[KEY_TEXT_BYTES];
    keyring_generate(line);
    line[KEY_TEXT_BYTES - 1] = '\n';
    struct buffer draft = {0};
    buffer_printf(&draft, "%s.XXXXXX", path);
    int fd = access(path, F_OK) ? mkostemp(buffer_data(&draft), O_CLOEXEC) : (errno = EEXIST, -1);
    bool ok = file_fill(fd, line, sizeof line) && link(buffer_data(&draft), path) == 0;
    int error = errno;
    if (!ok) failure_set(failure, "cannot create the key file %s: %s", path, strerror(error));
    if (fd >= 0) unlink(buffer_data(&draft));
    buffer_free(&draft);
    OPENSSL_cleanse(line, sizeof line);
    errno = error;
    return ok;
}
