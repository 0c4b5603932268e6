#include "replication/copies/copy_link.h"

void copy_link_put_keys(struct link *link, enum message_kind kind, uint16_t vnode,
                        const struct key_list *list) {
    struct key_list keys = {0};
    key_list_add_all(&keys, list);
    key_list_compact(&keys);
    while (keys.count) {
        struct key key = key_list_take(&keys, link->core->store, vnode);
        message_put_key(&link->out, kind, &key);
    }
    key_list_free(&keys);
}

void copy_link_free(struct copy_link *link) {
    array_free(&link->sender.unacked);
    key_list_free(&link->refill.keys);
    load_drop(link->refill.scan.load);
}
