#include "node/client/dump.h"

#include "node/protocol/protocol.h"

#include <inttypes.h>
#include <time.h>

enum { SCANS_PER_STEP = 256, BYTES_PER_STEP = 32 << 10 };

struct listing {
    struct dump *dump;
    struct buffer *out;
    int64_t wall_s;
};

static void print_item(void *context, const struct record *item) {
    const struct listing *listing = context;
    if (!listing->dump->keys_left || !store_record_is_visible(item)) return;
    listing->dump->keys_left--;
    struct buffer *out = listing->out;
    struct word key = {item->key.data, item->key.size};
    bool expires = item->ttl_ms != TTL_FOREVER;
    int64_t expiry_s = listing->wall_s + (item->ttl_ms + 999) / 1000;
    switch (listing->dump->style) {
    case DUMP_META:
        buffer_printf(out, "key=");
        protocol_print_escaped_key(key, out);
        buffer_printf(out,
                      " exp=%" PRId64 " la=%" PRId64 " cas=%" PRIu64
                      " fetch=%s cls=%d size=%zu flags=%" PRIu32 "\n",
                      expires ? expiry_s : -1, listing->wall_s - item->idle_s, item->token,
                      store_record_was_fetched(item) ? "yes" : "no", ONLY_SLAB_CLASS,
                      key.size + item->value.size, item->flags);
        break;
    case DUMP_MG:
        buffer_printf(out, "mg ");
        protocol_print_meta_key(key, out);
        buffer_printf(out, "\r\n");
        break;
    case DUMP_CACHE:
        buffer_printf(out, "ITEM ");
        protocol_print_plain_key(key, out);
        buffer_printf(out, " [%" PRIu32 " b; %" PRId64 " s]\r\n", item->value.size,
                      expires ? expiry_s : 0);
        break;
    }
}

NOINLINE bool dump_step(struct dump *dump, struct store *store, uint64_t now_ms,
                        struct buffer *out) {
    size_t most_bytes = buffer_size(out) + BYTES_PER_STEP;
    struct listing listing = {dump, out, time(NULL)};
    dump->scan.each = print_item;
    dump->scan.context = &listing;
    dump->scan.depth = SCAN_KEYS;
    for (int scan = 0; scan < SCANS_PER_STEP && buffer_size(out) < most_bytes; scan++) {
        if (!dump->keys_left || dump->vnode == store_count_vnodes(store)) {
            buffer_printf(out, dump->style == DUMP_MG ? "EN\r\n" : "END\r\n");
            load_drop(dump->scan.load);
            dump->scan.load = NULL;
            return true;
        }
        store_lock(store, dump->vnode);
        bool has_more = store_scan(store, dump->vnode, &dump->scan, now_ms);
        store_unlock(store, dump->vnode);
        if (dump->scan.load) break;
        dump->vnode += !has_more;
    }
    return false;
}
