#include "node/peer/datagram_crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

enum {
    TAG_BYTES = 16,
    NONCE_BYTES = 12,
    WINDOW_PACKETS = 64,
    KEPT_PACKETS = 256, /* to send again after a challenge */
    KEPT_MS = 1000,
    REFUSAL_GAP_MS = 20,
    CACHED_KEYS = 256,
};

/* These are wire numbers. A datagram of any other type is ignored. */
enum datagram_type {
    DATAGRAM_PLAIN = 0,
    DATAGRAM_SEALED = 1,
    DATAGRAM_CHALLENGE = 2,
    DATAGRAM_REFUSAL = 3,
};

struct datagram_prefix {
    char magic[PEER_MAGIC_BYTES];
    uint8_t type;
};

/* A later release may send more bytes after these. */
struct refusal_datagram {
    struct datagram_prefix prefix;
    uint8_t has_key;
};

struct session {
    uint8_t id[16];
};

/* Authenticated, and followed by the ciphertext and its tag. A challenge's plaintext is the
 * count of the packet that it answers. */
struct sealed_header {
    struct datagram_prefix prefix;
    struct key_label label;
    struct session from, to;
    uint8_t count[8];
};

_Static_assert(sizeof(struct sealed_header) + TAG_BYTES == DATAGRAM_OVERHEAD_BYTES,
               "the header has no padding");

struct window {
    struct session session;
    uint64_t highest, seen; /* bit n of `seen` is the count `highest - n` */
};

struct route {
    struct address address;
    struct session session;
};

struct kept_packet {
    uint64_t count, until_ms;
    struct address to;
    struct buffer payload;
};

/* What one session seals with, under one cluster key. */
struct session_key {
    const struct cluster_key *parent;
    struct session session;
    uint8_t bytes[KEY_BYTES];
};

struct datagram_crypto {
    const struct keyring *keyring;
    struct mismatch_log *log;
    struct datagram_host host;
    struct session session;
    uint64_t count, next_refusal_ms;
    size_t window_count, route_count;
    struct window windows[DATAGRAM_SESSIONS];
    struct route routes[DATAGRAM_SESSIONS];
    struct kept_packet kept[KEPT_PACKETS];       /* by count */
    struct session_key cached_keys[CACHED_KEYS]; /* see cached_key_for */
    EVP_CIPHER_CTX *cipher;
};

static struct datagram_prefix prefix_of(enum datagram_type type) {
    struct datagram_prefix prefix = {.type = (uint8_t)type};
    memcpy(prefix.magic, PEER_MAGIC, sizeof prefix.magic);
    return prefix;
}

static bool same_session(const struct session *a, const struct session *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static void begin_session(struct datagram_crypto *crypto) {
    CHECK(RAND_bytes(crypto->session.id, sizeof crypto->session.id) == 1);
    crypto->window_count = 0;
}

struct datagram_crypto *datagram_crypto_create(const struct keyring *keyring,
                                               struct mismatch_log *log,
                                               const struct datagram_host *host) {
    struct datagram_crypto *crypto = must_calloc(1, sizeof *crypto);
    crypto->keyring = keyring;
    crypto->log = log;
    crypto->host = *host;
    if (!keyring->count) return crypto;
    crypto->cipher = EVP_CIPHER_CTX_new();
    CHECK(crypto->cipher &&
          EVP_CipherInit_ex2(crypto->cipher, EVP_aes_256_gcm(), NULL, NULL, true, NULL));
    begin_session(crypto);
    return crypto;
}

void datagram_crypto_destroy(struct datagram_crypto *crypto) {
    for (size_t i = 0; i < KEPT_PACKETS; i++) buffer_free(&crypto->kept[i].payload);
    EVP_CIPHER_CTX_free(crypto->cipher);
    OPENSSL_cleanse(crypto->cached_keys, sizeof crypto->cached_keys);
    free(crypto);
}

/* The one place where that key may be. Sessions' ids are random. */
static struct session_key *cached_key_for(struct datagram_crypto *crypto,
                                          const struct cluster_key *parent,
                                          const struct session *session) {
    size_t number = (size_t)(parent - crypto->keyring->keys);
    return &crypto->cached_keys[(session->id[0] + number) % CACHED_KEYS];
}

/* Seals, writing `tag`, or opens, checking it. Returns whether that worked. Only then is a new
 * session's key cached, so forgeries displace none. */
static bool run_cipher(struct datagram_crypto *crypto, const struct cluster_key *parent,
                       const struct sealed_header *header, bool seal, const uint8_t *in,
                       size_t size, uint8_t *out, uint8_t *tag) {
    struct session_key *cached = cached_key_for(crypto, parent, &header->from);
    struct session_key key = *cached;
    if (key.parent != parent || !same_session(&key.session, &header->from)) {
        key = (struct session_key){.parent = parent, .session = header->from};
        key_derive(parent->gossip, KEY_BYTES, &key.session, sizeof key.session, key.bytes,
                   KEY_BYTES);
    }
    uint8_t nonce[NONCE_BYTES] = {0};
    memcpy(nonce, header->count, sizeof header->count);
    int done = 0;
    EVP_CIPHER_CTX *cipher = crypto->cipher;
    bool ok = EVP_CipherInit_ex2(cipher, NULL, key.bytes, nonce, seal, NULL) &&
              EVP_CipherUpdate(cipher, NULL, &done, (const uint8_t *)header, sizeof *header) &&
              EVP_CipherUpdate(cipher, out, &done, in, (int)size) &&
              (seal || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) == 1) &&
              EVP_CipherFinal_ex(cipher, out + size, &done) == 1 &&
              (!seal || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) == 1);
    if (ok) *cached = key;
    return ok;
}

static uint64_t read_count(const uint8_t *bytes) {
    uint64_t count = 0;
    memcpy(&count, bytes, sizeof count);
    return be64toh(count);
}

/* Sends under every key, with one count, so that a receiver with both delivers it once. */
static void send_sealed(struct datagram_crypto *crypto, enum datagram_type type,
                        const struct route *route, const void *payload, size_t size) {
    struct sealed_header header = {
        .prefix = prefix_of(type), .from = crypto->session, .to = route->session};
    uint64_t count = htobe64(++crypto->count);
    memcpy(header.count, &count, sizeof count);
    for (size_t i = 0; i < crypto->keyring->count; i++) {
        uint8_t packet[AGENT_PACKET_BYTES + DATAGRAM_OVERHEAD_BYTES];
        header.label = crypto->keyring->keys[i].label;
        uint8_t *body = mempcpy(packet, &header, sizeof header);
        CHECK(run_cipher(crypto, &crypto->keyring->keys[i], &header, true, payload, size, body,
                         body + size));
        crypto->host.transmit(crypto->host.context, &route->address, packet,
                              size + DATAGRAM_OVERHEAD_BYTES);
    }
}

/* A new route has a session that nobody has. Forgetting routes only costs challenges. */
static struct route *route_to(struct datagram_crypto *crypto, const struct address *address) {
    for (size_t i = 0; i < crypto->route_count; i++)
        if (address_equal(&crypto->routes[i].address, address)) return &crypto->routes[i];
    if (crypto->route_count == DATAGRAM_SESSIONS) crypto->route_count = 0;
    struct route *route = &crypto->routes[crypto->route_count++];
    *route = (struct route){.address = *address};
    return route;
}

void datagram_send(struct datagram_crypto *crypto, const struct address *to, const void *data,
                   size_t size, uint64_t now_ms) {
    CHECK(size <= AGENT_PACKET_BYTES);
    if (!crypto->keyring->count) {
        uint8_t packet[sizeof(struct datagram_prefix) + AGENT_PACKET_BYTES];
        struct datagram_prefix prefix = prefix_of(DATAGRAM_PLAIN);
        memcpy(mempcpy(packet, &prefix, sizeof prefix), data, size);
        crypto->host.transmit(crypto->host.context, to, packet, sizeof prefix + size);
        return;
    }
    send_sealed(crypto, DATAGRAM_SEALED, route_to(crypto, to), data, size);
    struct kept_packet *kept = &crypto->kept[crypto->count % KEPT_PACKETS];
    *kept = (struct kept_packet){crypto->count, now_ms + KEPT_MS, *to, kept->payload};
    buffer_clear(&kept->payload);
    buffer_append(&kept->payload, data, size);
}

/* Whether this is the first time that the packet has been seen. */
static bool mark_seen(struct datagram_crypto *crypto, const struct sealed_header *header) {
    struct window *window = crypto->windows;
    struct window *end = window + crypto->window_count;
    while (window < end && !same_session(&window->session, &header->from)) window++;
    if (window == end) {
        if (crypto->window_count == DATAGRAM_SESSIONS) {
            begin_session(crypto);
            return false;
        }
        *window = (struct window){.session = header->from};
        crypto->window_count++;
    }
    uint64_t count = read_count(header->count);
    if (count > window->highest) {
        uint64_t gain = count - window->highest;
        window->seen = gain < WINDOW_PACKETS ? window->seen << gain : 0;
        window->highest = count;
    }
    uint64_t age = window->highest - count;
    if (age >= WINDOW_PACKETS || (window->seen >> age & 1)) return false;
    window->seen |= UINT64_C(1) << age;
    return true;
}

/* It counts only from where a recent packet was sent, so one that a copy of the packet drew from
 * some other node is ignored. */
static void take_challenge(struct datagram_crypto *crypto, const struct route *sender,
                           uint64_t count, uint64_t now_ms) {
    struct kept_packet *kept = &crypto->kept[count % KEPT_PACKETS];
    if (kept->count != count || now_ms >= kept->until_ms ||
        !address_equal(&kept->to, &sender->address))
        return;
    kept->until_ms = 0;
    *route_to(crypto, &sender->address) = *sender;
    send_sealed(crypto, DATAGRAM_SEALED, sender, buffer_data(&kept->payload),
                buffer_size(&kept->payload));
}

static void take_authentic(struct datagram_crypto *crypto, const struct address *from,
                           const struct sealed_header *header, const uint8_t *payload, size_t size,
                           uint64_t now_ms) {
    struct route sender = {*from, header->from};
    bool for_us = same_session(&header->to, &crypto->session);
    if (header->prefix.type == DATAGRAM_CHALLENGE) {
        if (for_us && size == sizeof header->count)
            take_challenge(crypto, &sender, read_count(payload), now_ms);
    } else if (!for_us) {
        send_sealed(crypto, DATAGRAM_CHALLENGE, &sender, header->count, sizeof header->count);
    } else if (mark_seen(crypto, header)) {
        *route_to(crypto, from) = sender;
        crypto->host.deliver(crypto->host.context, payload, size);
    }
}

static void refuse(struct datagram_crypto *crypto, const struct address *from,
                   enum mismatch mismatch, uint64_t now_ms) {
    mismatch_report(crypto->log, from, MISMATCH_AT_PEER_PORT, mismatch, now_ms);
    if (now_ms < crypto->next_refusal_ms) return;
    crypto->next_refusal_ms = now_ms + REFUSAL_GAP_MS;
    struct refusal_datagram refusal = {prefix_of(DATAGRAM_REFUSAL), crypto->keyring->count > 0};
    crypto->host.transmit(crypto->host.context, from, &refusal, sizeof refusal);
}

static void receive_sealed(struct datagram_crypto *crypto, const struct address *from,
                           const uint8_t *packet, size_t size, uint64_t now_ms) {
    if (size < DATAGRAM_OVERHEAD_BYTES || size > DATAGRAM_OVERHEAD_BYTES + AGENT_PACKET_BYTES)
        return;
    size -= DATAGRAM_OVERHEAD_BYTES;
    struct sealed_header header;
    memcpy(&header, packet, sizeof header);
    const struct cluster_key *key = keyring_find(crypto->keyring, header.label.used);
    if (!key) {
        if (!keyring_find(crypto->keyring, header.label.other))
            refuse(crypto, from, MISMATCH_OTHER_KEY, now_ms);
        return;
    }
    uint8_t payload[AGENT_PACKET_BYTES];
    uint8_t tag[TAG_BYTES];
    memcpy(tag, packet + sizeof header + size, sizeof tag);
    if (run_cipher(crypto, key, &header, false, packet + sizeof header, size, payload, tag))
        take_authentic(crypto, from, &header, payload, size, now_ms);
}

static enum mismatch key_mismatch(const struct datagram_crypto *crypto, bool they_have_key) {
    if (!they_have_key) return MISMATCH_THEY_LACK_KEY;
    return crypto->keyring->count ? MISMATCH_OTHER_KEY : MISMATCH_WE_LACK_KEY;
}

/* A short one is not answered: it may be a refusal, and no answer is larger than its cause. */
static void receive_other_version(struct datagram_crypto *crypto, const struct address *from,
                                  size_t size, uint64_t now_ms) {
    if (size < sizeof(struct refusal_datagram))
        mismatch_report(crypto->log, from, MISMATCH_AT_PEER_PORT, MISMATCH_VERSION, now_ms);
    else
        refuse(crypto, from, MISMATCH_VERSION, now_ms);
}

void datagram_receive(struct datagram_crypto *crypto, const struct address *from, const void *data,
                      size_t size, uint64_t now_ms) {
    if (size < PEER_MAGIC_BYTES || *(const char *)data != PEER_MAGIC[0]) return;
    if (memcmp(data, PEER_MAGIC, PEER_MAGIC_BYTES) != 0) {
        receive_other_version(crypto, from, size, now_ms);
        return;
    }
    struct refusal_datagram start;
    if (size < sizeof start) return;
    memcpy(&start, data, sizeof start);
    uint8_t type = start.prefix.type;
    if (type > DATAGRAM_REFUSAL) return;
    bool sealed = type != DATAGRAM_PLAIN;
    if (type == DATAGRAM_REFUSAL)
        mismatch_report(crypto->log, from, MISMATCH_AT_PEER_PORT,
                        key_mismatch(crypto, start.has_key), now_ms);
    else if (sealed != (crypto->keyring->count > 0))
        refuse(crypto, from, key_mismatch(crypto, sealed), now_ms);
    else if (sealed)
        receive_sealed(crypto, from, data, size, now_ms);
    else if (size <= sizeof start.prefix + AGENT_PACKET_BYTES)
        crypto->host.deliver(crypto->host.context, (const char *)data + sizeof start.prefix,
                             size - sizeof start.prefix);
}
