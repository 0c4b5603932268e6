/* The cluster secret (--key-file): one key, or two while it is being changed.
 *
 * From each, a gateway key is derived. It opens only a gateway's links, and does not reveal the
 * cluster key.
 *
 * Two ends can talk if they share any key. A keyring is immutable, so any thread may use it. No
 * message from here contains a key. */
#pragma once

#include "node/system/failure.h"

#include <stddef.h>
#include <stdint.h>

#define GATEWAY_KEY_PREFIX "warmring-gateway-"

enum { KEYRING_MAX_KEYS = 2, KEY_BYTES = 32, KEY_ID_BYTES = 4, KEY_TEXT_BYTES = 2 * KEY_BYTES + 1 };

/* Sent in the clear with whatever a key protects: that key's id, and the id of the sender's other
 * key, or the same again. */
struct key_label {
    uint8_t used[KEY_ID_BYTES], other[KEY_ID_BYTES];
};

/* What is derived from one line of the file. Each use has a key of its own. */
struct cluster_key {
    struct key_label label;
    uint8_t link[KEY_BYTES];
    uint8_t gossip[KEY_BYTES];
};

struct keyring {
    size_t count; /* 0: no key, and peers talk in the clear */
    struct cluster_key keys[KEYRING_MAX_KEYS];
    bool is_gateway; /* those are gateway keys */

    /* If not, the gateway key of each, also as a line for a file. */
    struct cluster_key gateway_keys[KEYRING_MAX_KEYS];
    char gateway_lines[KEYRING_MAX_KEYS][sizeof GATEWAY_KEY_PREFIX - 1 + KEY_TEXT_BYTES];
};

/* A key is a line of at least 32 visible ASCII characters. Blank lines, `#` comments and white
 * space around a key are ignored. */
bool keyring_load(struct keyring *keyring, const char *path, struct failure *failure);

/* The key with this id, or NULL. */
const struct cluster_key *keyring_find(const struct keyring *keyring, const uint8_t *id);

/* The derived gateway key with this id, or NULL. */
const struct cluster_key *keyring_find_gateway(const struct keyring *keyring, const uint8_t *id);

/* Replaces cluster keys by their gateway keys, and wipes them. */
void keyring_keep_gateway_keys(struct keyring *keyring);

/* HKDF-SHA256 (RFC 5869), for at most KEY_BYTES. */
void key_derive(const void *secret, size_t secret_size, const void *purpose, size_t purpose_size,
                uint8_t *key, size_t key_size);

/* `warmring keygen`: a new key, as a line for the file without its newline. */
void keyring_generate(char text[KEY_TEXT_BYTES]);

/* `warmring keygen FILE`: makes a file of `text` that only its owner can read. It never replaces
 * a file, and fails with errno EEXIST if there is one. The file appears whole or not at all. */
bool keyring_create_file(const char *path, const char *text, struct failure *failure);
