/* Copies of some items' keys and values, so that another thread can work on them with no lock: to
 * pack them, or to train a dictionary. A zeroed batch is closed. */
#pragma once

#include "store/compression/dictionary.h"
#include "store/request.h"

struct pack_batch_item {
    uint32_t offset; /* in `bytes`, of the key, which the value follows */
    uint32_t value_size;
    uint16_t vnode;
    uint8_t key_size;

    /* What to pack it with, or 0. pack_batch_run sets it to 0 where the gain is too small. */
    uint8_t dictionary;
    uint32_t prefix : 8, packed_size : 24;
};

struct pack_batch {
    struct pack_batch_item *items;
    char *bytes;
    char *packed; /* the values that pack_batch_run has packed, each at its item's `offset` */
    uint32_t count, item_capacity;
    uint32_t used, capacity;
};

void pack_batch_open(struct pack_batch *batch, uint32_t capacity);
void pack_batch_close(struct pack_batch *batch);
void pack_batch_clear(struct pack_batch *batch);

/* Copies the key, and the first `size` bytes of the value. False if there is no room. */
bool pack_batch_add(struct pack_batch *batch, const struct key *key, struct value value,
                    uint32_t size, uint32_t dictionary);

/* Packs each item with `dictionaries[item->dictionary]`. */
void pack_batch_run(struct pack_batch *batch, struct dictionary *const *dictionaries,
                    ZSTD_CCtx *context);

/* Its heap memory. */
size_t pack_batch_count_bytes(const struct pack_batch *batch);

static inline const char *pack_batch_key(const struct pack_batch *batch,
                                         const struct pack_batch_item *item) {
    return batch->bytes + item->offset;
}

static inline struct value pack_batch_value(const struct pack_batch *batch,
                                            const struct pack_batch_item *item) {
    return (struct value){.data = pack_batch_key(batch, item) + item->key_size,
                          .size = item->value_size};
}

static inline struct value pack_batch_packed_value(const struct pack_batch *batch,
                                                   const struct pack_batch_item *item) {
    return (struct value){.data = batch->packed + item->offset, .size = item->packed_size};
}
