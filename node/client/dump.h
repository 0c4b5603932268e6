/* Lists the keys that this node holds, backups included, in steps that keep other clients served.
 *
 * A key that is there for the whole listing appears at least once. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

/* Every item is shown as being in this slab class, for tools that walk the classes. */
enum { ONLY_SLAB_CLASS = 1, SLAB_CLASSES = 64 };

enum dump_style { DUMP_META, DUMP_MG, DUMP_CACHE };

/* Set the first two fields, and zero the rest. */
struct dump {
    enum dump_style style;
    uint64_t keys_left; /* zero it to end the listing early */
    uint32_t vnode;
    struct scan scan;
};

/* Appends a few more keys. Returns true once it has appended the listing's last line. If it
 * leaves `scan.load` set, make that ready before the next call. */
bool dump_step(struct dump *dump, struct store *store, uint64_t now_ms, struct buffer *out);
