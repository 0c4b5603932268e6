#include "node/client/prefixes.h"

#include "base/hash.h"
#include "node/protocol/protocol.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { SLOTS = 2 * PREFIXES_MAX };

struct prefix {
    uint64_t gets, hits, sets, deletes;
    size_t size;
    char data[];
};

struct prefixes {
    pthread_mutex_t lock;
    char delimiter;
    uint64_t seed;
    size_t count;
    struct prefix *slots[SLOTS];
};

struct prefixes *prefixes_create(char delimiter, uint64_t seed) {
    struct prefixes *prefixes = must_calloc(1, sizeof *prefixes);
    pthread_mutex_init(&prefixes->lock, NULL);
    prefixes->delimiter = delimiter;
    prefixes->seed = seed;
    return prefixes;
}

void prefixes_clear(struct prefixes *prefixes) {
    pthread_mutex_lock(&prefixes->lock);
    for (size_t i = 0; i < SLOTS; i++) {
        free(prefixes->slots[i]);
        prefixes->slots[i] = NULL;
    }
    prefixes->count = 0;
    pthread_mutex_unlock(&prefixes->lock);
}

void prefixes_destroy(struct prefixes *prefixes) {
    prefixes_clear(prefixes);
    free(prefixes);
}

/* NULL if it is new and there are too many. */
static struct prefix *find_or_add(struct prefixes *prefixes, const char *data, size_t size) {
    size_t slot = hash_bytes(data, size, prefixes->seed) % SLOTS;
    for (struct prefix *prefix; (prefix = prefixes->slots[slot]); slot = (slot + 1) % SLOTS)
        if (prefix->size == size && memcmp(prefix->data, data, size) == 0) return prefix;
    if (prefixes->count == PREFIXES_MAX) return NULL;
    struct prefix *prefix = must_calloc(1, sizeof *prefix + size);
    prefix->size = size;
    memcpy(prefix->data, data, size);
    prefixes->count++;
    return prefixes->slots[slot] = prefix;
}

NOINLINE void prefixes_add(struct prefixes *prefixes, const struct request *request, bool hit) {
    const char *end = memchr(request->key.data, prefixes->delimiter, request->key.size);
    if (!end || request->op == OP_INCR || request->op == OP_DECR) return;
    pthread_mutex_lock(&prefixes->lock);
    struct prefix *prefix =
        find_or_add(prefixes, request->key.data, (size_t)(end - request->key.data));
    if (prefix) {
        prefix->gets += request->op == OP_GET;
        prefix->hits += request->op == OP_GET && hit;
        prefix->deletes += request->op == OP_DELETE;
        prefix->sets += request->op != OP_GET && request->op != OP_DELETE;
    }
    pthread_mutex_unlock(&prefixes->lock);
}

void prefixes_print(struct prefixes *prefixes, struct buffer *out) {
    pthread_mutex_lock(&prefixes->lock);
    for (size_t i = 0; i < SLOTS; i++) {
        const struct prefix *prefix = prefixes->slots[i];
        if (!prefix) continue;
        buffer_printf(out, "PREFIX ");
        protocol_print_plain_key((struct word){prefix->data, prefix->size}, out);
        buffer_printf(out, " get %" PRIu64 " hit %" PRIu64 " set %" PRIu64 " del %" PRIu64 "\r\n",
                      prefix->gets, prefix->hits, prefix->sets, prefix->deletes);
    }
    pthread_mutex_unlock(&prefixes->lock);
}
