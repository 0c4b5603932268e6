#include "replication/copies/vnode_codec.h"

#include "base/fields.h"

enum {
    VNODE_REPLICA_EPOCH = 0,
    VNODE_KEPT_EPOCH = 1,
    VNODE_CATCH_UP_TERM = 2,
    VNODE_FLUSH_COUNT = 3,
    VNODE_AWAITS_FLUSH = 4,
    VNODE_IS_UNTOUCHED = 5,
    VNODE_DIRTY_KEYS = 6, /* each after a byte that gives its size, as is the next */
    VNODE_MISSED_KEYS = 7,
    VNODE_SIBLINGS = 8,
    VNODE_IMPORT_STAGE = 9,
    VNODE_NOTES = 10,
    VNODE_NOTES_ARE_LOST = 11,
};

enum { SIBLING_MEMBER = 0, SIBLING_REPLICA_EPOCH = 1, SIBLING_LEFT_IN = 2, SIBLING_IS_OLDER = 3 };

static void put_keys(struct map_writer *map, uint32_t key, const struct key_list *list) {
    wire_put_bytes(map_put_key(map, key), buffer_data(&list->bytes), buffer_size(&list->bytes));
}

static void put_notes(struct map_writer *map, const struct import_notes *notes) {
    if (notes->stage == IMPORT_STAGE_NONE) return;
    struct notes_update all = notes_describe(notes);
    map_put_uint(map, VNODE_IMPORT_STAGE, all.stage);
    map_put_bytes(map, VNODE_NOTES, all.fingerprints.data, all.fingerprints.size);
    map_put_uint(map, VNODE_NOTES_ARE_LOST, all.is_lost);
}

void vnode_put(struct buffer *out, const struct vnode *vnode) {
    const struct missed_keys *missed = &vnode->missed;
    struct map_writer map = map_begin(out);
    map_put_uint(&map, VNODE_REPLICA_EPOCH, vnode->replica_epoch);
    map_put_uint(&map, VNODE_KEPT_EPOCH, vnode->kept_epoch);
    map_put_uint(&map, VNODE_CATCH_UP_TERM, vnode->catch_up_term);
    map_put_uint(&map, VNODE_FLUSH_COUNT, vnode->flush_count);
    map_put_uint(&map, VNODE_AWAITS_FLUSH, vnode->flush_ms != STORE_NEVER);
    map_put_uint(&map, VNODE_IS_UNTOUCHED, vnode->is_untouched);
    put_keys(&map, VNODE_DIRTY_KEYS, &vnode->dirty_keys);
    put_keys(&map, VNODE_MISSED_KEYS, &missed->keys);
    put_notes(&map, &vnode->notes);
    map_put_array(&map, VNODE_SIBLINGS, missed->sibling_count);
    for (uint32_t i = 0; i < missed->sibling_count; i++) {
        const struct sibling *sibling = &missed->siblings[i];
        struct map_writer inner = map_begin(out);
        map_put_uint(&inner, SIBLING_MEMBER, sibling->id.member);
        map_put_uint(&inner, SIBLING_REPLICA_EPOCH, sibling->id.replica_epoch);
        map_put_uint(&inner, SIBLING_LEFT_IN, sibling->left_in);
        map_put_uint(&inner, SIBLING_IS_OLDER, sibling->is_older);
        map_end(&inner);
    }
    map_end(&map);
}

static void get_keys(struct copy_set *copies, struct vnode *vnode, struct field field,
                     bool are_dirty) {
    size_t left = 0;
    for (const char *at = field_bytes(field, SIZE_MAX, &left); left;) {
        struct key key = {.data = at + 1, .size = (uint8_t)*at};
        if (!key.size || key.size > KEY_MAX_BYTES || key.size >= left) {
            field_fail(field);
            return;
        }
        if (are_dirty)
            key_list_add(&vnode->dirty_keys, &key);
        else
            copies_note_missed(copies, vnode, &key);
        at += 1 + key.size;
        left -= 1U + key.size;
    }
}

static void get_siblings(struct vnode *vnode, struct field array) {
    for (size_t i = 0; i < field_count(array, MOST_SIBLINGS); i++) {
        struct field map = field_at(array, i);
        missed_adopt(&vnode->missed, (struct sibling){{map_u32(map, SIBLING_REPLICA_EPOCH),
                                                       (uint16_t)map_uint(map, SIBLING_MEMBER,
                                                                          RING_MAX_MEMBERS - 1)},
                                                      map_u32(map, SIBLING_LEFT_IN),
                                                      map_bool(map, SIBLING_IS_OLDER)});
    }
    vnode->is_logging = vnode->missed.is_logging;
}

static void get_notes(struct copy_set *copies, struct vnode *vnode, struct field map) {
    size_t size = 0;
    const char *data = field_bytes(map_field(map, VNODE_NOTES), UINT32_MAX, &size);
    struct notes_update all = {
        .fingerprints = {.data = data, .size = (uint32_t)size},
        .replaces = true,
        .is_lost = map_bool(map, VNODE_NOTES_ARE_LOST),
        .stage = (uint8_t)map_uint(map, VNODE_IMPORT_STAGE, IMPORT_STAGE_ANNOUNCED)};
    notes_apply(&vnode->notes, &copies->notes_budget, &all);
}

bool vnode_get(struct copy_set *copies, struct vnode *vnode, const void *data, size_t size) {
    CHECK(vnode->role == ROLE_BACKUP);
    struct document document;
    struct field map = document_open(&document, data, size);
    vnode->replica_epoch = map_u32(map, VNODE_REPLICA_EPOCH);
    vnode->kept_epoch = map_u32(map, VNODE_KEPT_EPOCH);
    vnode->catch_up_term = map_u32(map, VNODE_CATCH_UP_TERM);
    vnode->flush_count = map_u32(map, VNODE_FLUSH_COUNT);
    vnode->flush_ms = map_bool(map, VNODE_AWAITS_FLUSH) ? 0 : STORE_NEVER;
    get_siblings(vnode, map_field(map, VNODE_SIBLINGS));
    get_keys(copies, vnode, map_field(map, VNODE_DIRTY_KEYS), true);
    get_keys(copies, vnode, map_field(map, VNODE_MISSED_KEYS), false);
    get_notes(copies, vnode, map);
    vnode->is_untouched = map_bool(map, VNODE_IS_UNTOUCHED) && !vnode->missed.sibling_count;
    return document_close(&document);
}
