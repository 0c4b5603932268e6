#include "store/unpack.h"

enum {
    CACHE_SHARE = 64,         /* the value caches have one part in this many of the memory */
    OFFER_ONE_IN = 8,         /* reads; so a value that is read once seldom costs an allocation */
    CONTEXT_BYTES = 96 << 10, /* zstd's, for decompression */
};

/* The item is still the same one if it has the same dictionary and bytes. Its token would not show
 * that, since clients can choose tokens. */
struct packed_load {
    struct load load;
    struct dictionary *dictionary;
    struct blob *value; /* once it is ready */
    uint32_t value_size, packed_size;
    char packed[];
};

_Static_assert(offsetof(struct packed_load, load) == 0, "load_drop frees it");

uint64_t unpack_cache_bytes(const struct store *store) {
    return store->config.memory_bytes / CACHE_SHARE / store->shard_count;
}

uint64_t unpack_count_bytes(const struct store *store) {
    return unpack_cache_bytes(store) + CONTEXT_BYTES + UNPACK_LOCKED_BYTES;
}

void unpack_open(struct shard *shard) {
    if (shard->unpack_context) return;
    shard->unpack_context = dictionary_create_unpack_context();
    shard->unpacked = must_realloc(NULL, UNPACK_LOCKED_BYTES, 1);
    value_cache_open(&shard->slab.cache, unpack_cache_bytes(shard->store));
}

void unpack_close(struct shard *shard) {
    ZSTD_freeDCtx(shard->unpack_context);
    free(shard->unpacked);
    value_cache_close(&shard->slab.cache);
    shard->unpack_context = NULL;
    shard->unpacked = NULL;
}

static struct dictionary *dictionary_of(const struct shard *shard, const struct item *item) {
    return shard->store->catalog.dictionaries[item_packing(item).dictionary];
}

static void release_load(struct load *load) {
    struct packed_load *self = CONTAINER_OF(load, struct packed_load, load);
    dictionary_drop(self->dictionary);
    blob_drop(self->value);
}

static bool is_load_of(struct load *load, const struct dictionary *dictionary, struct value packed,
                       uint32_t size) {
    if (!load || load->release != release_load) return false;
    const struct packed_load *self = CONTAINER_OF(load, struct packed_load, load);
    return self->value && self->value_size == size && self->dictionary == dictionary &&
           value_equals(packed, self->packed, self->packed_size);
}

struct load *unpack_park(struct shard *shard, const struct item *item, struct load **load) {
    uint32_t size = item_packing(item).value_size;
    if (size < UNPACK_LOCKED_BYTES ||
        value_cache_find(&shard->slab.cache, arena_ref(shard->slab.arena, item))) {
        *load = NULL;
        return NULL;
    }
    struct dictionary *dictionary = dictionary_of(shard, item);
    struct value packed = item_stored_value(&shard->slab, item, &shard->borrowed);
    if (is_load_of(*load, dictionary, packed, size)) return NULL;

    struct packed_load *self = must_realloc(NULL, 1, sizeof *self + packed.size);
    *self = (struct packed_load){.load = {.bytes = size, .release = release_load},
                                 .dictionary = dictionary_hold(dictionary),
                                 .value_size = size,
                                 .packed_size = packed.size};
    value_copy(packed, self->packed);
    return &self->load;
}

/* A context of its own costs little beside a large value, and then nothing needs a lock. */
void unpack_load(struct load *load) {
    if (load->release != release_load) return;
    struct packed_load *self = CONTAINER_OF(load, struct packed_load, load);
    CHECK(!self->value);
    char *bytes;
    self->value = blob_create(self->value_size, &bytes);
    ZSTD_DCtx *context = dictionary_create_unpack_context();
    dictionary_unpack(self->dictionary, context,
                      (struct value){.data = self->packed, .size = self->packed_size}, bytes,
                      self->value_size);
    ZSTD_freeDCtx(context);
}

static void decompress(struct shard *shard, const struct item *item,
                       struct borrowed_value *borrowed, char *to) {
    dictionary_unpack(dictionary_of(shard, item), shard->unpack_context,
                      item_stored_value(&shard->slab, item, borrowed), to,
                      item_packing(item).value_size);
}

/* The shard holds the result as its borrowed blob. */
static struct blob *borrow_blob(struct shard *shard, const struct item *item,
                                const struct load *load) {
    struct blob *blob;
    if (load) {
        blob = blob_hold(((const struct packed_load *)(const void *)load)->value);
    } else {
        char *bytes;
        blob = blob_create(item_packing(item).value_size, &bytes);
        decompress(shard, item, &shard->borrowed, bytes);
    }
    borrowed_value_release(&shard->borrowed);
    return shard->borrowed.blob = blob;
}

NOINLINE struct value unpack_value(struct shard *shard, const struct item *item,
                                   const struct load *load, bool is_use) {
    uint32_t size = item_packing(item).value_size;
    uint32_t ref = arena_ref(shard->slab.arena, item);
    struct blob *blob = value_cache_find(&shard->slab.cache, ref);
    if (!blob) {
        bool offers = is_use && size && !random_below(&shard->random, OFFER_ONE_IN);
        if (!offers && size < UNPACK_LOCKED_BYTES) {
            decompress(shard, item, &shard->borrowed, shard->unpacked);
            return (struct value){.data = shard->unpacked, .size = size};
        }
        blob = borrow_blob(shard, item, load);
        if (offers) value_cache_offer(&shard->slab.cache, ref, blob);
        if (size <
            UNPACK_LOCKED_BYTES) /* a write's record may borrow again, and release the blob */
            return (struct value){.data = memcpy(shard->unpacked, blob->pieces[0].iov_base, size),
                                  .size = size};
    }
    if (size < UNPACK_LOCKED_BYTES)
        return (struct value){.data = blob->pieces[0].iov_base, .size = size};
    return (struct value){.blob = blob, .size = size};
}

struct value unpack_aside(struct shard *shard, const struct item *item,
                          struct borrowed_value *borrowed) {
    if (!item->packed) return item_stored_value(&shard->slab, item, borrowed);
    uint32_t size = item_packing(item).value_size;
    if (!size) return (struct value){.data = ""};
    char *bytes;
    struct blob *blob = blob_create(size, &bytes);
    decompress(shard, item, borrowed, bytes);
    borrowed_value_release(borrowed);
    return (struct value){.blob = borrowed->blob = blob, .size = size};
}
