/* Keys of one vnode, oldest first, perhaps with repeats. A zeroed list is empty. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

struct key_list {
    struct buffer bytes; /* each key after a byte that gives its size */
    uint32_t count;
};

void key_list_free(struct key_list *list);

/* Keeps a little memory for reuse. */
void key_list_clear(struct key_list *list);

void key_list_add(struct key_list *list, const struct key *key);
void key_list_add_all(struct key_list *list, const struct key_list *others);

/* Forgets all but the latest `count` keys. */
void key_list_trim(struct key_list *list, uint32_t count);

/* Removes repeats, and leaves the keys in another order. */
void key_list_compact(struct key_list *list);

/* The first key, which must exist, with its hash. Its bytes last until the next add, even if it is
 * taken off the list. */
struct key key_list_first(const struct key_list *list, const struct store *store, uint16_t vnode);
struct key key_list_take(struct key_list *list, const struct store *store, uint16_t vnode);
