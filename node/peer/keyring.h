/* The cluster secret (--key-file): one key, or two while it is being changed.
 *
 * A node speaks with the first key and listens with both. A keyring is immutable, so any thread
 * may use it. No message from here contains a key. */
#pragma once

#include "node/net/failure.h"

#include <stddef.h>
#include <stdint.h>

enum { KEYRING_MAX_KEYS = 2, KEY_BYTES = 32, KEY_ID_BYTES = 8, KEY_TEXT_BYTES = 2 * KEY_BYTES + 1 };

/* What is derived from one line of the file. Each use has a key of its own. */
struct cluster_key {
    uint8_t id[KEY_ID_BYTES]; /* public: tells the far end which key this is */
    uint8_t link[KEY_BYTES];
    uint8_t gossip[KEY_BYTES];
};

struct keyring {
    size_t count; /* 0: no key, and peers talk in the clear */
    struct cluster_key keys[KEYRING_MAX_KEYS];
};

/* Blank lines, `#` comments and white space around a key are ignored. */
bool keyring_load(struct keyring *keyring, const char *path, struct failure *failure);

/* The key with this id, or NULL. */
const struct cluster_key *keyring_find(const struct keyring *keyring, const uint8_t *id);

/* `warmring keygen`: a new key, as a line for the file without its newline. */
void keyring_generate(char text[KEY_TEXT_BYTES]);

/* `warmring keygen FILE`: makes a key file that only its owner can read. It never replaces a file,
 * and fails with errno EEXIST if there is one. The file appears whole or not at all. */
bool keyring_create_file(const char *path, struct failure *failure);
