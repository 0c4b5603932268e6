#include "store/memory/item.h"

#include "base/check.h"
#include "base/copy.h"
#include "base/relaxed.h"

#include <stdlib.h>

enum { PART_HEADER_BYTES = sizeof(uint32_t) };

_Static_assert((int)STUB_BYTES == SLAB_MIN_CHUNK_BYTES, "a stub wastes nothing");
_Static_assert(STUB_MARK > (1 << SLAB_MAX_PAGE_SHIFT) / 8, "no other item has a stub's mark");

static uint32_t max_inline_bytes(const struct arena *arena) {
    return arena->page_bytes / 8;
}

static uint32_t part_payload_bytes(const struct slab *slab, uint32_t part_class) {
    return slab->classes->all[part_class].bytes - (uint32_t)PART_HEADER_BYTES;
}

static char *part_payload(const struct slab *slab, uint32_t ref) {
    return (char *)arena_at(slab->arena, ref) + PART_HEADER_BYTES;
}

uint32_t item_max_bytes(const struct arena *arena) {
    return (uint32_t)(sizeof(struct item) + sizeof(struct packing) + KEY_MAX_BYTES +
                      sizeof(uint32_t)) +
           max_inline_bytes(arena);
}

struct item_layout item_plan(const struct slab *slab, uint32_t key_size, uint32_t flags,
                             uint32_t value_size) {
    struct item_layout layout = {.value_size = value_size, .inline_bytes = value_size};
    size_t bytes = sizeof(struct item) + key_size + (flags ? sizeof flags : 0);
    if (UNLIKELY(value_size > max_inline_bytes(slab->arena))) {
        layout.chained = true;
        layout.extent_pages = value_size >> slab->arena->page_shift;
        layout.inline_bytes &= slab->arena->page_bytes - 1;
        for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++) {
            if (layout.inline_bytes < part_payload_bytes(slab, part)) continue;
            layout.inline_bytes -= part_payload_bytes(slab, part);
            layout.part_mask |= 1U << part;
        }
        bytes += sizeof(struct item_chain);
    }
    layout.size_class = slab_item_class(slab->classes, (uint32_t)bytes + layout.inline_bytes);
    return layout;
}

/* Reads two values as one, whatever pieces they are in. */
struct value_reader {
    const struct value *value;
    uint32_t next_piece;
    const char *data;
    size_t left;
};

static void next_piece(struct value_reader *reader) {
    const struct value *value = reader->value;
    if (value->blob) {
        const struct iovec *piece = &value->blob->pieces[reader->next_piece++];
        reader->data = piece->iov_base;
        reader->left = piece->iov_len;
        if (reader->next_piece < value->blob->piece_count) return;
    } else {
        reader->data = value->data;
        reader->left = value->size;
    }
    reader->value++;
    reader->next_piece = 0;
}

static void read_bytes(struct value_reader *reader, char *to, size_t size, bool is_extent) {
    while (size) {
        while (!reader->left) next_piece(reader);
        size_t step = MIN_OF(size, reader->left);
        to = is_extent ? copy_past_cache(to, reader->data, step) : mempcpy(to, reader->data, step);
        reader->data += step;
        reader->left -= step;
        size -= step;
    }
}

static void fill_chain(const struct slab *slab, const struct item_chain *chain, char *rest,
                       uint32_t rest_bytes, const struct value halves[2]) {
    const struct arena *arena = slab->arena;
    struct value_reader reader = {.value = halves};
    for (uint32_t page = chain->extent; page; page = arena->pages[page].next)
        read_bytes(&reader, arena_page_start(arena, page), arena->page_bytes, true);
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain->parts[part])
            read_bytes(&reader, part_payload(slab, chain->parts[part]),
                       part_payload_bytes(slab, part), false);
    read_bytes(&reader, rest, rest_bytes, false);
}

/* Returns where the chain or the value goes. */
static char *fill_flags(struct item *item, uint32_t flags, uint32_t inline_bytes) {
    item->inline_bytes = inline_bytes & 0xfffU;
    item->has_flags = flags != 0;
    char *to = item->bytes + item->key_size;
    return flags ? mempcpy(to, &flags, sizeof flags) : to;
}

bool item_fits_in_place(const struct slab *slab, const struct item *item, uint32_t flags,
                        uint32_t value_size) {
    if (item->chained || item->packed || value_size > max_inline_bytes(slab->arena)) return false;
    return item_plan(slab, item->key_size, flags, value_size).size_class == item_class(slab, item);
}

void item_overwrite(struct item *item, uint32_t flags, struct value value) {
    value_copy(value, fill_flags(item, flags, value.size));
}

void item_fill(const struct slab *slab, struct item *item, const struct item_layout *layout,
               const struct item_chain *chain, const struct key *key, uint32_t flags,
               const struct value halves[2]) {
    item->vnode = key->vnode & 0xfffU;
    item->chained = layout->chained;
    item->packed = false;
    item->key_size = key->size;
    memcpy(item->bytes, key->data, key->size);
    char *to = fill_flags(item, flags, layout->inline_bytes);
    if (LIKELY(!layout->chained)) {
        to = value_copy(halves[0], to);
        if (halves[1].size) value_copy(halves[1], to);
        return;
    }
    fill_chain(slab, chain, mempcpy(to, chain, sizeof *chain), layout->inline_bytes, halves);
    item_adopt_parts(slab, item);
}

static void drop_extent(struct arena *arena, uint32_t extent) {
    if (atomic_fetch_sub_explicit(&arena->pages[extent].refcount, 1, memory_order_acq_rel) == 1)
        arena_give(arena, extent);
}

void item_free_chain(struct slab *slab, const struct item_chain *chain) {
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain->parts[part]) slab_give(slab, arena_at(slab->arena, chain->parts[part]));
    if (!chain->extent) return;
    drop_extent(slab->arena, chain->extent);
    slab->pages_given++;
}

static void count_packed(struct slab *slab, const struct item *item, int64_t sign) {
    struct packing packing = item_packing(item);
    int64_t key_size =
        item->key_size - (int64_t)sizeof packing + packing_prefix(slab->prefixes, packing)->size;
    relaxed_add(&slab->packed.items[packing.dictionary], sign);
    relaxed_add(&slab->packed.client_bytes, sign * (key_size + packing.value_size));
    relaxed_add(&slab->packed.packed_bytes, sign * (item->key_size + item_stored_size(item)));
}

void item_mark_packed(struct slab *slab, struct item *item) {
    item->packed = true;
    count_packed(slab, item, 1);
}

NOINLINE static void forget_packed(struct slab *slab, const struct item *item) {
    if (item_is_stub(item)) {
        disk_count_live(slab->disk, stub_address(slab->disk, item), stub_size_code(item), -1);
        return;
    }
    count_packed(slab, item, -1);
    value_cache_forget(&slab->cache, arena_ref(slab->arena, item));
}

void item_free(struct slab *slab, struct item *item) {
    if (UNLIKELY(item->packed)) forget_packed(slab, item);
    if (item->chained) {
        struct item_chain chain = item_chain(item);
        item_free_chain(slab, &chain);
    }
    item->deadline = DEADLINE_NEVER;
    slab_give(slab, item);
}

void item_adopt_parts(const struct slab *slab, const struct item *item) {
    if (!item->chained) return;
    struct item_chain chain = item_chain(item);
    uint32_t ref = arena_ref(slab->arena, item);
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain.parts[part]) memcpy(arena_at(slab->arena, chain.parts[part]), &ref, sizeof ref);
}

void item_relink_part(const struct slab *slab, uint32_t part_class, const void *part) {
    uint32_t owner;
    memcpy(&owner, part, sizeof owner);
    struct item *item = arena_at(slab->arena, owner);
    CHECK(item->chained);
    struct item_chain chain = item_chain(item);
    chain.parts[part_class] = arena_ref(slab->arena, part);
    memcpy(item->bytes + item_body_offset(item), &chain, sizeof chain);
}

uint64_t item_footprint(const struct slab *slab, const struct item *item) {
    if (item_is_stub(item)) return slab_stub_bytes(slab->classes);
    uint64_t bytes = slab->classes->all[item_class(slab, item)].bytes;
    if (LIKELY(!item->chained)) return bytes;
    struct item_chain chain = item_chain(item);
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain.parts[part]) bytes += slab->classes->all[part].bytes;
    return bytes + (chain.value_size & ~(slab->arena->page_bytes - 1));
}

uint64_t item_layout_footprint(const struct slab *slab, const struct item_layout *layout) {
    uint64_t bytes = slab->classes->all[layout->size_class].bytes;
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (layout->part_mask >> part & 1) bytes += slab->classes->all[part].bytes;
    return bytes + ((uint64_t)layout->extent_pages << slab->arena->page_shift);
}

bool item_is_large(const struct slab *slab, const struct item *item) {
    return item_is_stub(item) || item_value_size(item) > max_inline_bytes(slab->arena);
}

NOINLINE uint8_t item_unpack_key(const struct prefix_tables *prefixes, const struct item *item,
                                 char *to) {
    const struct key_prefix *prefix = packing_prefix(prefixes, item_packing(item));
    size_t rest = item->key_size - sizeof(struct packing);
    memcpy(mempcpy(to, prefix->bytes, prefix->size), item->bytes + sizeof(struct packing), rest);
    return (uint8_t)(prefix->size + rest);
}

NOINLINE bool item_has_packed_key(const struct prefix_tables *prefixes, const struct item *item,
                                  const struct key *key) {
    if (item_is_stub(item)) return stub_hash(item) == (key->hash & STUB_HASH_MASK);
    const struct key_prefix *prefix = packing_prefix(prefixes, item_packing(item));
    size_t rest = item->key_size - sizeof(struct packing);
    return prefix->size + rest == key->size &&
           !memcmp(item->bytes + sizeof(struct packing), key->data + prefix->size, rest) &&
           !memcmp(prefix->bytes, key->data, prefix->size);
}

/* Copies all of the value that follows the extent, which is less than a page. */
static void gather_tail(const struct slab *slab, const struct item *item,
                        const struct item_chain *chain, char *to) {
    for (uint32_t part = 0; part < SLAB_PART_CLASSES; part++)
        if (chain->parts[part])
            to =
                mempcpy(to, part_payload(slab, chain->parts[part]), part_payload_bytes(slab, part));
    memcpy(to, item->bytes + item_body_offset(item) + sizeof *chain, item->inline_bytes);
}

/* A reference to an extent. A copy of the value's tail follows the pieces, so that chunks stay
 * movable. */
struct extent_blob {
    struct blob blob;
    struct arena *arena;
    uint32_t extent;
    struct iovec pieces[];
};

static void release_extent_blob(struct blob *blob) {
    struct extent_blob *self = CONTAINER_OF(blob, struct extent_blob, blob);
    drop_extent(self->arena, self->extent);
    free(self);
}

static struct blob *make_extent_blob(const struct slab *slab, const struct item *item,
                                     const struct item_chain *chain) {
    struct arena *arena = slab->arena;
    size_t max_pieces = (chain->value_size >> arena->page_shift) + 1;
    size_t tail_bytes = chain->value_size & (arena->page_bytes - 1);
    struct extent_blob *self =
        must_realloc(NULL, 1, sizeof *self + max_pieces * sizeof *self->pieces + tail_bytes);

    uint32_t count = 0;
    for (uint32_t page = chain->extent, last = 0; page; page = arena->pages[page].next) {
        if (!count || page != last + 1)
            self->pieces[count++] = (struct iovec){arena_page_start(arena, page), 0};
        self->pieces[count - 1].iov_len += arena->page_bytes;
        last = page;
    }
    if (tail_bytes) {
        char *tail = (char *)&self->pieces[max_pieces];
        gather_tail(slab, item, chain, tail);
        self->pieces[count++] = (struct iovec){tail, tail_bytes};
    }
    atomic_fetch_add_explicit(&arena->pages[chain->extent].refcount, 1, memory_order_relaxed);
    self->blob = (struct blob){1, count, self->pieces, release_extent_blob};
    self->arena = arena;
    self->extent = chain->extent;
    return &self->blob;
}

NOINLINE struct value item_borrow_chained(const struct slab *slab, const struct item *item,
                                          struct borrowed_value *borrowed) {
    struct item_chain chain = item_chain(item);
    borrowed_value_release(borrowed);
    if (chain.extent) {
        borrowed->blob = make_extent_blob(slab, item, &chain);
        return (struct value){.blob = borrowed->blob, .size = chain.value_size};
    }
    if (!borrowed->scratch) borrowed->scratch = must_realloc(NULL, 1, slab->arena->page_bytes);
    gather_tail(slab, item, &chain, borrowed->scratch);
    return (struct value){.data = borrowed->scratch, .size = chain.value_size};
}
