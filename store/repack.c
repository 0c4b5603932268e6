#include "store/repack.h"

#include "store/unpack.h"

static void pack(struct store_entry *entry, struct packing packing, struct value packed) {
    const struct key *key = entry->key;
    uint8_t cut = packing_prefix(entry->shard->slab.prefixes, packing)->size;
    char bytes[sizeof packing + KEY_MAX_BYTES];
    memcpy(mempcpy(bytes, &packing, sizeof packing), key->data + cut, (size_t)key->size - cut);
    struct key stored = {
        .data = bytes, .vnode = key->vnode, .size = (uint8_t)(sizeof packing + key->size - cut)};
    unpack_open(entry->shard);
    entry_change_form(entry, &stored, packed, true);
}

static struct packing make_packing(uint32_t value_size, uint32_t dictionary, uint32_t prefix) {
    return (struct packing){value_size & (2 * PACKED_MAX_BYTES - 1), dictionary % DICTIONARY_SLOTS,
                            prefix % KEY_PREFIXES};
}

void repack_from_batch(struct shard *shard, const struct pack_batch *batch,
                       const struct pack_batch_item *planned) {
    struct key key = {
        .data = pack_batch_key(batch, planned), .vnode = planned->vnode, .size = planned->key_size};
    key.hash = index_hash(&shard->store->index, key.data, key.size);
    struct store_entry entry;
    entry_find(&entry, shard, &key);
    struct value value = pack_batch_value(batch, planned);
    if (!entry.item || item_is_stub(entry.item) || !(planned->dictionary || entry.item->packed) ||
        item_value_size(entry.item) != value.size ||
        !value_equals(entry_value(&entry, false), value.data, value.size))
        return;
    borrowed_value_release(&shard->borrowed);
    if (planned->dictionary)
        pack(&entry, make_packing(value.size, planned->dictionary, planned->prefix),
             pack_batch_packed_value(batch, planned));
    else
        entry_change_form(&entry, &key, value, false);
}

COLD void repack_by_force(struct shard *shard, const struct key *key) {
    struct store_entry entry = {.shard = shard, .key = key};
    entry.item = index_find(&shard->store->index, key, &entry.place);
    if (!entry.item || entry.item->packed || entry.item->deadline <= shard->tick ||
        item_value_size(entry.item) > PACKED_MAX_BYTES || arena_is_scarce(shard->slab.arena))
        return;
    uint32_t size = item_value_size(entry.item);
    char *bytes = must_realloc(NULL, 2 * (size_t)size + PACKING_SLACK_BYTES, 1);
    char *end = value_copy(entry_value(&entry, false), bytes);
    borrowed_value_release(&shard->borrowed);

    const struct dictionary *dictionary = shard->store->catalog.dictionaries[FORCED_DICTIONARY];
    ZSTD_CCtx *context = dictionary_create_pack_context();
    struct value packed;
    if (dictionary_pack(dictionary, context, (struct value){.data = bytes, .size = size}, end,
                        &packed))
        pack(&entry,
             make_packing(size, FORCED_DICTIONARY,
                          dictionary_find_prefix(dictionary, key->data, key->size)),
             packed);
    ZSTD_freeCCtx(context);
    free(bytes);
}
