#include "replication/doubts.h"

#include <stdlib.h>

enum { IDLE_BYTES = 1024 };

void doubts_free(struct doubts *doubts) {
    buffer_free(&doubts->keys);
    doubts->count = 0;
}

void doubts_forget(struct doubts *doubts) {
    if (UNLIKELY(doubts->keys.capacity > IDLE_BYTES)) buffer_free(&doubts->keys);
    buffer_clear(&doubts->keys);
    doubts->count = 0;
}

void doubts_add(struct doubts *doubts, const struct key *key, uint32_t keep) {
    if (!keep) doubts_forget(doubts);
    for (; doubts->count > keep; doubts->count--)
        buffer_consume(&doubts->keys, 1U + (uint8_t)*buffer_data(&doubts->keys));
    char *at = buffer_reserve(&doubts->keys, 1U + key->size);
    *at = (char)key->size;
    buffer_commit(&doubts->keys, mempcpy(at + 1, key->data, key->size));
    doubts->count++;
}

static int compare_keys(const void *left, const void *right) {
    const struct key *a = left;
    const struct key *b = right;
    return a->size != b->size ? a->size - b->size : memcmp(a->data, b->data, a->size);
}

struct key *doubts_list(const struct doubts *doubts, const struct store *store, uint16_t vnode,
                        uint32_t *count) {
    struct key *keys = must_calloc(doubts->count, sizeof *keys);
    size_t offset = doubts->keys.start;
    for (uint32_t i = 0; i < doubts->count; i++) {
        const char *at = &doubts->keys.memory[offset];
        uint8_t size = (uint8_t)*at++;
        keys[i] = (struct key){
            .data = at, .hash = store_hash(store, at, size), .vnode = vnode, .size = size};
        offset += 1U + size;
    }
    qsort(keys, doubts->count, sizeof *keys, compare_keys);
    *count = 0;
    for (uint32_t i = 0; i < doubts->count; i++)
        if (!*count || compare_keys(&keys[*count - 1], &keys[i]) != 0) keys[(*count)++] = keys[i];
    return keys;
}
