/* How an item lies in memory.
 *
 * An item is one chunk: 20 bytes of header, the key, the client's flags unless they are zero, and
 * the value. A value above an eighth of a page is chained instead, so that no size wastes much:
 *
 *     an extent of whole pages | half a page | a quarter | an eighth | a sixteenth | the rest
 *
 * Each piece is there only if the value fills it. The fractions of a page are its "parts": chunks
 * that start with their item's ref, so that compaction can move them. The rest stays in the item's
 * own chunk. An extent never moves or changes, and is reference-counted: a blob (base/blob.h) keeps
 * it after its item is gone, for as long as a socket needs it.
 *
 * A packed item (packing.h) lies in just the same way, but its "stored" key and value are not the
 * client's. An item on disk leaves only a stub (stub.h), which has no key, flags or value to ask
 * for. */
#pragma once

#include "store/memory/slab.h"
#include "store/memory/stub.h"

#include <string.h>

_Static_assert(sizeof(struct packing) + KEY_MAX_BYTES <= UINT8_MAX, "a packed key's size fits");

/* In a chained item, between the flags and the rest of the value. */
struct item_chain {
    uint32_t value_size;
    uint32_t extent;                   /* its first page, or 0 */
    uint32_t parts[SLAB_PART_CLASSES]; /* refs, or 0 */
};

/* What an item of some size is made of. */
struct item_layout {
    uint32_t value_size, inline_bytes, extent_pages, part_mask, size_class;
    bool chained;
};

/* What backs a chained value while a caller borrows it: a contiguous copy in `scratch`, or a blob
 * if it has an extent. The next borrowing, or borrowed_value_release, ends it. */
struct borrowed_value {
    char *scratch; /* one page */
    struct blob *blob;
};

/* The largest chunk that an item's header, key and inline bytes can need. */
uint32_t item_max_bytes(const struct arena *arena);

struct item_layout item_plan(const struct slab *slab, uint32_t key_size, uint32_t flags,
                             uint32_t value_size);

/* Lays out `item` as `layout` says, with the memory in `chain` if it is chained, and copies in the
 * stored key, the flags and the stored value, which is the two `halves` joined. The caller sets the
 * header's other fields. */
void item_fill(const struct slab *slab, struct item *item, const struct item_layout *layout,
               const struct item_chain *chain, const struct key *key, uint32_t flags,
               const struct value halves[2]);

/* Whether these flags and a value of this size need exactly the chunk that the item has. If so,
 * item_overwrite puts them there. */
bool item_fits_in_place(const struct slab *slab, const struct item *item, uint32_t flags,
                        uint32_t value_size);
void item_overwrite(struct item *item, uint32_t flags, struct value value);

/* Marks an item that item_fill gave a packed key and value, and counts it. */
void item_mark_packed(struct slab *slab, struct item *item);

/* Gives back the item's memory, or that of a chain which has no item yet. */
void item_free(struct slab *slab, struct item *item);
void item_free_chain(struct slab *slab, const struct item_chain *chain);

/* Repair a chain after the item, or one of its parts, was copied to another chunk. */
void item_adopt_parts(const struct slab *slab, const struct item *item);
void item_relink_part(const struct slab *slab, uint32_t part_class, const void *part);

/* The memory that the item takes, outside the index. */
uint64_t item_footprint(const struct slab *slab, const struct item *item);
uint64_t item_layout_footprint(const struct slab *slab, const struct item_layout *layout);

struct value item_borrow_chained(const struct slab *slab, const struct item *item,
                                 struct borrowed_value *borrowed);

uint8_t item_unpack_key(const struct prefix_tables *prefixes, const struct item *item, char *to);
bool item_has_packed_key(const struct prefix_tables *prefixes, const struct item *item,
                         const struct key *key);

/* Whether it is a stub, or the client's value is one that would be chained, were it not packed. */
bool item_is_large(const struct slab *slab, const struct item *item);

/* Enough for most items; the CPU follows a longer one by itself. */
static inline void item_prefetch(const struct item *item) {
    for (size_t line = 0; line < 3; line++) prefetch((const char *)item + line * CACHE_LINE_BYTES);
}

/* Seconds since its last use, which another thread may have dated a little after `second`. */
static inline uint32_t item_idle_at(const struct item *item, uint32_t second) {
    uint32_t idle_s = (second - item->used_s) & ITEM_USED_MASK;
    return idle_s > ITEM_USED_MASK - MAX_THREAD_SKEW_S ? 0 : idle_s;
}

static inline uint32_t item_flags(const struct item *item) {
    uint32_t flags = 0;
    if (item->has_flags) memcpy(&flags, item->bytes + item->key_size, sizeof flags);
    return flags;
}

/* Where in `bytes` the chain is, or else the value. */
static inline uint32_t item_body_offset(const struct item *item) {
    return item->key_size + (item->has_flags ? (uint32_t)sizeof(uint32_t) : 0);
}

static inline struct item_chain item_chain(const struct item *item) {
    struct item_chain chain;
    memcpy(&chain, item->bytes + item_body_offset(item), sizeof chain);
    return chain;
}

static inline struct packing item_packing(const struct item *item) {
    struct packing packing;
    memcpy(&packing, item->bytes, sizeof packing);
    return packing;
}

static inline uint32_t item_stored_size(const struct item *item) {
    return UNLIKELY(item->chained) ? item_chain(item).value_size : (uint32_t)item->inline_bytes;
}

/* Of the client's value. A stub knows only a bound, some percent higher. */
static inline uint32_t item_value_size(const struct item *item) {
    if (LIKELY(!item->packed)) return item_stored_size(item);
    if (item_is_stub(item))
        return (uint32_t)disk_size_of_code(stub_size_code(item)) - DISK_RECORD_HEAD_BYTES;
    return item_packing(item).value_size;
}

/* The client's key, with no hash. It is in `buffer` if the item is packed. */
static inline struct key item_key(const struct prefix_tables *prefixes, const struct item *item,
                                  char buffer[KEY_MAX_BYTES]) {
    struct key key = {.data = item->bytes, .vnode = item->vnode, .size = item->key_size};
    if (UNLIKELY(item->packed)) {
        key.data = buffer;
        key.size = item_unpack_key(prefixes, item, buffer);
    }
    return key;
}

static inline bool item_has_key(const struct prefix_tables *prefixes, const struct item *item,
                                const struct key *key) {
    if (UNLIKELY(item->packed)) return item_has_packed_key(prefixes, item, key);
    return key_equals(key, item->bytes, item->key_size);
}

static inline uint32_t slab_stub_bytes(const struct slab_classes *classes) {
    return classes->all[slab_item_class(classes, STUB_BYTES)].bytes;
}

static inline uint32_t item_class(const struct slab *slab, const struct item *item) {
    size_t chain_bytes = item->chained ? sizeof(struct item_chain) : 0;
    return slab_item_class(slab->classes, (uint32_t)(sizeof *item + item_body_offset(item) +
                                                     chain_bytes + item->inline_bytes));
}

static inline struct value item_stored_value(const struct slab *slab, const struct item *item,
                                             struct borrowed_value *borrowed) {
    if (UNLIKELY(item->chained)) return item_borrow_chained(slab, item, borrowed);
    return (struct value){.data = item->bytes + item_body_offset(item), .size = item->inline_bytes};
}

static inline void borrowed_value_release(struct borrowed_value *borrowed) {
    if (LIKELY(!borrowed->blob)) return;
    blob_drop(borrowed->blob);
    borrowed->blob = NULL;
}
