#include "replication/copies/key_list.h"

#include <stdlib.h>

enum { IDLE_BYTES = 1024 };

static size_t entry_bytes(const char *entry) {
    return 1U + (uint8_t)*entry;
}

void key_list_free(struct key_list *list) {
    buffer_free(&list->bytes);
    list->count = 0;
}

void key_list_clear(struct key_list *list) {
    if (UNLIKELY(list->bytes.capacity > IDLE_BYTES)) buffer_free(&list->bytes);
    buffer_clear(&list->bytes);
    list->count = 0;
}

void key_list_add(struct key_list *list, const struct key *key) {
    char *at = buffer_reserve(&list->bytes, 1U + key->size);
    *at = (char)key->size;
    buffer_commit(&list->bytes, mempcpy(at + 1, key->data, key->size));
    list->count++;
}

void key_list_add_all(struct key_list *list, const struct key_list *others) {
    CHECK(list != others);
    buffer_append(&list->bytes, buffer_data(&others->bytes), buffer_size(&others->bytes));
    list->count += others->count;
}

void key_list_trim(struct key_list *list, uint32_t count) {
    if (!count) key_list_clear(list);
    for (; list->count > count; list->count--)
        buffer_consume(&list->bytes, entry_bytes(list->bytes.memory + list->bytes.start));
}

static int compare_entries(const void *left, const void *right) {
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    return memcmp(a, b, MIN_OF(entry_bytes(a), entry_bytes(b)));
}

void key_list_compact(struct key_list *list) {
    if (list->count < 2) return;
    const char **entries = (const char **)must_realloc(NULL, list->count, sizeof *entries);
    const char *at = list->bytes.memory + list->bytes.start;
    for (uint32_t i = 0; i < list->count; at += entry_bytes(at)) entries[i++] = at;
    CHECK(at == list->bytes.memory + list->bytes.end);
    qsort((void *)entries, list->count, sizeof *entries, compare_entries);
    struct key_list distinct = {0};
    for (uint32_t i = 0; i < list->count; i++) {
        if (i && !compare_entries((const void *)&entries[i - 1], (const void *)&entries[i]))
            continue;
        buffer_append(&distinct.bytes, entries[i], entry_bytes(entries[i]));
        distinct.count++;
    }
    free((void *)entries);
    key_list_free(list);
    *list = distinct;
}

struct key key_list_first(const struct key_list *list, const struct store *store, uint16_t vnode) {
    CHECK(list->count);
    const char *entry = list->bytes.memory + list->bytes.start;
    uint8_t size = (uint8_t)*entry;
    return (struct key){.data = entry + 1,
                        .hash = store_hash(store, entry + 1, size),
                        .vnode = vnode,
                        .size = size};
}

struct key key_list_take(struct key_list *list, const struct store *store, uint16_t vnode) {
    struct key key = key_list_first(list, store, vnode);
    buffer_consume(&list->bytes, 1U + key.size);
    list->count--;
    return key;
}
