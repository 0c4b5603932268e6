#include "node/peer/datagram_crypto.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

enum {
    TAG_BYTES = 16,
    NONCE_BYTES = 12,
    WINDOW_PACKETS = 64,
    KEPT_PACKETS = 256, /* to send again after an introduction */
    KEPT_MS = 1000,
    REFUSAL_GAP_MS = 20,
};

/* The prefix, and the layout of a refusal, are the same in every version. */
enum form { FORM_PLAIN, FORM_SEALED, FORM_INTRODUCTION, FORM_REFUSAL = 0xff };

struct prefix {
    uint8_t magic, version, form;
};

struct refusal {
    struct prefix prefix;
    uint8_t has_key;
};

struct session {
    uint8_t id[16];
};

/* Authenticated, and followed by the ciphertext and its tag. An introduction's plaintext is the
 * count of the packet that it answers. */
struct header {
    struct prefix prefix;
    struct key_label label;
    struct session from, to;
    uint8_t count[8];
};

_Static_assert(sizeof(struct header) + TAG_BYTES == ENVELOPE_BYTES, "the header has no padding");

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

struct envelopes {
    const struct keyring *keyring;
    struct mismatch_log *log;
    struct envelope_host host;
    struct session session;
    uint64_t count, next_refusal_ms;
    size_t window_count, route_count;
    struct window windows[ENVELOPE_PEERS];
    struct route routes[ENVELOPE_PEERS];
    struct kept_packet kept[KEPT_PACKETS]; /* by count */
};

static struct prefix prefix_of(enum form form) {
    return (struct prefix){PEER_MAGIC, PEER_WIRE_VERSION, (uint8_t)form};
}

static bool same_session(const struct session *a, const struct session *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

static void begin_session(struct envelopes *envelopes) {
    CHECK(RAND_bytes(envelopes->session.id, sizeof envelopes->session.id) == 1);
    envelopes->window_count = 0;
}

struct envelopes *envelopes_create(const struct keyring *keyring, struct mismatch_log *log,
                                   const struct envelope_host *host) {
    struct envelopes *envelopes = must_calloc(1, sizeof *envelopes);
    envelopes->keyring = keyring;
    envelopes->log = log;
    envelopes->host = *host;
    if (keyring->count) begin_session(envelopes);
    return envelopes;
}

void envelopes_destroy(struct envelopes *envelopes) {
    for (size_t i = 0; i < KEPT_PACKETS; i++) buffer_free(&envelopes->kept[i].payload);
    free(envelopes);
}

/* Seals, writing `tag`, or opens, checking it. Returns whether that worked. */
static bool run_cipher(const struct cluster_key *key, const struct header *header, bool seal,
                       const uint8_t *in, size_t size, uint8_t *out, uint8_t *tag) {
    uint8_t session_key[KEY_BYTES];
    key_derive(key->gossip, KEY_BYTES, &header->from, sizeof header->from, session_key, KEY_BYTES);
    uint8_t nonce[NONCE_BYTES] = {0};
    memcpy(nonce, header->count, sizeof header->count);
    int done = 0;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool ok = cipher &&
              EVP_CipherInit_ex2(cipher, EVP_aes_256_gcm(), session_key, nonce, seal, NULL) &&
              EVP_CipherUpdate(cipher, NULL, &done, (const uint8_t *)header, sizeof *header) &&
              EVP_CipherUpdate(cipher, out, &done, in, (int)size) &&
              (seal || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, tag) == 1) &&
              EVP_CipherFinal_ex(cipher, out + size, &done) == 1 &&
              (!seal || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag) == 1);
    EVP_CIPHER_CTX_free(cipher);
    return ok;
}

static uint64_t read_count(const uint8_t *bytes) {
    uint64_t count = 0;
    memcpy(&count, bytes, sizeof count);
    return be64toh(count);
}

/* Sends under every key, with one count, so that a receiver with both delivers it once. */
static void send_sealed(struct envelopes *envelopes, enum form form, const struct route *route,
                        const void *payload, size_t size) {
    struct header header = {
        .prefix = prefix_of(form), .from = envelopes->session, .to = route->session};
    uint64_t count = htobe64(++envelopes->count);
    memcpy(header.count, &count, sizeof count);
    for (size_t i = 0; i < envelopes->keyring->count; i++) {
        uint8_t packet[AGENT_PACKET_BYTES + ENVELOPE_BYTES];
        header.label = envelopes->keyring->keys[i].label;
        uint8_t *body = mempcpy(packet, &header, sizeof header);
        CHECK(run_cipher(&envelopes->keyring->keys[i], &header, true, payload, size, body,
                         body + size));
        envelopes->host.transmit(envelopes->host.context, &route->address, packet,
                                 size + ENVELOPE_BYTES);
    }
}

/* A new route has a session that nobody has. Forgetting routes only costs introductions. */
static struct route *route_to(struct envelopes *envelopes, const struct address *address) {
    for (size_t i = 0; i < envelopes->route_count; i++)
        if (address_equal(&envelopes->routes[i].address, address)) return &envelopes->routes[i];
    if (envelopes->route_count == ENVELOPE_PEERS) envelopes->route_count = 0;
    struct route *route = &envelopes->routes[envelopes->route_count++];
    *route = (struct route){.address = *address};
    return route;
}

void envelopes_send(struct envelopes *envelopes, const struct address *to, const void *data,
                    size_t size, uint64_t now_ms) {
    CHECK(size <= AGENT_PACKET_BYTES);
    if (!envelopes->keyring->count) {
        uint8_t packet[sizeof(struct prefix) + AGENT_PACKET_BYTES];
        struct prefix prefix = prefix_of(FORM_PLAIN);
        memcpy(mempcpy(packet, &prefix, sizeof prefix), data, size);
        envelopes->host.transmit(envelopes->host.context, to, packet, sizeof prefix + size);
        return;
    }
    send_sealed(envelopes, FORM_SEALED, route_to(envelopes, to), data, size);
    struct kept_packet *kept = &envelopes->kept[envelopes->count % KEPT_PACKETS];
    *kept = (struct kept_packet){envelopes->count, now_ms + KEPT_MS, *to, kept->payload};
    buffer_clear(&kept->payload);
    buffer_append(&kept->payload, data, size);
}

/* Whether this is the first time that the packet has been seen. */
static bool mark_seen(struct envelopes *envelopes, const struct header *header) {
    struct window *window = envelopes->windows;
    struct window *end = window + envelopes->window_count;
    while (window < end && !same_session(&window->session, &header->from)) window++;
    if (window == end) {
        if (envelopes->window_count == ENVELOPE_PEERS) {
            begin_session(envelopes);
            return false;
        }
        *window = (struct window){.session = header->from};
        envelopes->window_count++;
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
static void take_introduction(struct envelopes *envelopes, const struct route *sender,
                              uint64_t count, uint64_t now_ms) {
    struct kept_packet *kept = &envelopes->kept[count % KEPT_PACKETS];
    if (kept->count != count || now_ms >= kept->until_ms ||
        !address_equal(&kept->to, &sender->address))
        return;
    kept->until_ms = 0;
    *route_to(envelopes, &sender->address) = *sender;
    send_sealed(envelopes, FORM_SEALED, sender, buffer_data(&kept->payload),
                buffer_size(&kept->payload));
}

static void take_authentic(struct envelopes *envelopes, const struct address *from,
                           const struct header *header, const uint8_t *payload, size_t size,
                           uint64_t now_ms) {
    struct route sender = {*from, header->from};
    bool for_us = same_session(&header->to, &envelopes->session);
    if (header->prefix.form == FORM_INTRODUCTION) {
        if (for_us && size == sizeof header->count)
            take_introduction(envelopes, &sender, read_count(payload), now_ms);
    } else if (!for_us) {
        send_sealed(envelopes, FORM_INTRODUCTION, &sender, header->count, sizeof header->count);
    } else if (mark_seen(envelopes, header)) {
        *route_to(envelopes, from) = sender;
        envelopes->host.deliver(envelopes->host.context, payload, size);
    }
}

static void refuse(struct envelopes *envelopes, const struct address *from, enum mismatch mismatch,
                   uint64_t now_ms) {
    mismatch_report(envelopes->log, from, MISMATCH_AT_PEER_PORT, mismatch, now_ms);
    if (now_ms < envelopes->next_refusal_ms) return;
    envelopes->next_refusal_ms = now_ms + REFUSAL_GAP_MS;
    struct refusal refusal = {prefix_of(FORM_REFUSAL), envelopes->keyring->count > 0};
    envelopes->host.transmit(envelopes->host.context, from, &refusal, sizeof refusal);
}

static void receive_sealed(struct envelopes *envelopes, const struct address *from,
                           const uint8_t *packet, size_t size, uint64_t now_ms) {
    if (size < ENVELOPE_BYTES || size > ENVELOPE_BYTES + AGENT_PACKET_BYTES) return;
    size -= ENVELOPE_BYTES;
    struct header header;
    memcpy(&header, packet, sizeof header);
    const struct cluster_key *key = keyring_find(envelopes->keyring, header.label.used);
    if (!key) {
        if (!keyring_find(envelopes->keyring, header.label.other))
            refuse(envelopes, from, MISMATCH_OTHER_KEY, now_ms);
        return;
    }
    uint8_t payload[AGENT_PACKET_BYTES];
    uint8_t tag[TAG_BYTES];
    memcpy(tag, packet + sizeof header + size, sizeof tag);
    if (run_cipher(key, &header, false, packet + sizeof header, size, payload, tag))
        take_authentic(envelopes, from, &header, payload, size, now_ms);
}

/* Whether to talk at all is decided from the prefix and whether each end has a key. */
static enum mismatch mismatch_with(const struct envelopes *envelopes, struct prefix prefix,
                                   bool has_key) {
    if (prefix.version != PEER_WIRE_VERSION) return MISMATCH_VERSION;
    if (!has_key) return MISMATCH_THEY_LACK_KEY;
    return envelopes->keyring->count ? MISMATCH_OTHER_KEY : MISMATCH_WE_LACK_KEY;
}

void envelopes_receive(struct envelopes *envelopes, const struct address *from, const void *data,
                       size_t size, uint64_t now_ms) {
    struct refusal start;
    if (size < sizeof start) return;
    memcpy(&start, data, sizeof start);
    struct prefix prefix = start.prefix;
    if (prefix.magic != PEER_MAGIC) return;
    bool sealed = prefix.form != FORM_PLAIN;
    if (prefix.form == FORM_REFUSAL)
        mismatch_report(envelopes->log, from, MISMATCH_AT_PEER_PORT,
                        mismatch_with(envelopes, prefix, start.has_key), now_ms);
    else if (prefix.version != PEER_WIRE_VERSION || sealed != (envelopes->keyring->count > 0))
        refuse(envelopes, from, mismatch_with(envelopes, prefix, sealed), now_ms);
    else if (sealed)
        receive_sealed(envelopes, from, data, size, now_ms);
    else if (size <= sizeof prefix + AGENT_PACKET_BYTES)
        envelopes->host.deliver(envelopes->host.context, (const char *)data + sizeof prefix,
                                size - sizeof prefix);
}
