#include "store/compression/pack_batch.h"

#include <string.h>
#include <sys/mman.h>

enum { BYTES_PER_ITEM = 128 }; /* a batch of smaller items runs out of places first */

/* The bytes are mapped, since the heap would keep a sample's megabytes after the training. */
void pack_batch_open(struct pack_batch *batch, uint32_t capacity) {
    uint32_t item_capacity = capacity / BYTES_PER_ITEM;
    *batch = (struct pack_batch){
        .items = must_realloc(NULL, item_capacity, sizeof *batch->items),
        .bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        .item_capacity = item_capacity,
        .capacity = capacity};
    CHECK(batch->bytes != MAP_FAILED);
}

void pack_batch_close(struct pack_batch *batch) {
    free(batch->items);
    if (batch->bytes) CHECK(munmap(batch->bytes, batch->capacity) == 0);
    free(batch->packed);
    *batch = (struct pack_batch){0};
}

void pack_batch_clear(struct pack_batch *batch) {
    batch->count = batch->used = 0;
}

bool pack_batch_add(struct pack_batch *batch, const struct key *key, struct value value,
                    uint32_t size, uint32_t dictionary) {
    if (batch->count == batch->item_capacity || key->size + size > batch->capacity - batch->used)
        return false;
    batch->items[batch->count++] = (struct pack_batch_item){.offset = batch->used,
                                                            .value_size = size,
                                                            .vnode = key->vnode,
                                                            .key_size = key->size,
                                                            .dictionary = (uint8_t)dictionary};
    value_copy_part(value, 0, size, mempcpy(batch->bytes + batch->used, key->data, key->size));
    batch->used += key->size + size;
    return true;
}

/* It must save a sixteenth, to be worth unpacking at every read. */
static bool pack_item(struct pack_batch *batch, struct pack_batch_item *item,
                      const struct dictionary *dictionary, ZSTD_CCtx *context) {
    char *to = batch->packed + item->offset;
    struct value packed;
    if (!dictionary_pack(dictionary, context, pack_batch_value(batch, item), to, &packed) ||
        packed.size + sizeof(struct packing) > item->value_size - item->value_size / 16)
        return false;
    memmove(to, packed.data, packed.size);
    item->packed_size = packed.size & 0xffffffU;
    item->prefix =
        (uint8_t)dictionary_find_prefix(dictionary, pack_batch_key(batch, item), item->key_size);
    return true;
}

void pack_batch_run(struct pack_batch *batch, struct dictionary *const *dictionaries,
                    ZSTD_CCtx *context) {
    if (!batch->packed)
        batch->packed = must_realloc(NULL, batch->capacity + PACKING_SLACK_BYTES, 1);
    for (struct pack_batch_item *item = batch->items; item < batch->items + batch->count; item++)
        if (item->dictionary && !pack_item(batch, item, dictionaries[item->dictionary], context))
            item->dictionary = 0;
}

size_t pack_batch_count_bytes(const struct pack_batch *batch) {
    return batch->item_capacity * sizeof *batch->items +
           (size_t)batch->capacity * (batch->packed ? 2 : 1);
}
