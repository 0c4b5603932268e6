#include "node/items/snapshot.h"

#include "store/prefetch.h"

/* Time stands still at one instant for a whole save or load. So no delayed flush comes due between
 * two items of a vnode. */

enum {
    ITEMS_PER_STEP = 16, /* between looks at whether packing keeps up */
    ITEMS_AHEAD = 256,   /* read at once, so that their places in the index can be prefetched */
};

struct saving {
    struct item_writer *writer;
    struct instant at;
    uint64_t items;
};

static void save_item(void *context, const struct record *item) {
    struct saving *saving = context;
    item_writer_add(saving->writer, item, saving->at.wall_ms);
    saving->items++;
}

static void save_vnode(struct saving *saving, struct store *store, uint32_t vnode,
                       struct value state) {
    uint64_t now_ms = saving->at.now_ms;
    store_lock(store, vnode);
    uint64_t flush_ms = store_planned_flush(store, vnode, now_ms);
    struct vnode_head head = {.number = vnode,
                              .next_token = store_next_token(store, vnode),
                              .flush_in_ms = flush_ms == STORE_NEVER ? 0 : flush_ms - now_ms,
                              .state = state,
                              .item_count = store_count_items(store, vnode)};
    item_writer_add_vnode(saving->writer, &head);
    struct scan scan = {.each = save_item, .context = saving, .depth = SCAN_MEMORY};
    while (store_scan(store, vnode, &scan, now_ms) && !saving->writer->error) continue;
    store_unlock(store, vnode);
}

bool snapshot_save(const struct snapshot_store *from, struct item_writer *writer, struct instant at,
                   struct snapshot_counts *counts) {
    const struct snapshot_host *host = from->host;
    uint32_t vnodes = store_count_vnodes(from->store);
    struct buffer state = {0};
    if (host) host->save_node(host->context, &state);
    struct buffer disk = {0};
    store_describe_disk(from->store, at.now_ms, &disk);
    item_writer_begin(writer, &(struct file_head){FILE_MEMORY, at.wall_ms, vnodes,
                                                  buffer_value(&state), buffer_value(&disk)});
    buffer_free(&disk);
    struct saving saving = {.writer = writer, .at = at};
    for (uint32_t vnode = 0; vnode < vnodes && !writer->error; vnode++) {
        buffer_clear(&state);
        if (!host || host->save_vnode(host->context, vnode, &state))
            save_vnode(&saving, from->store, vnode, buffer_value(&state));
    }
    buffer_free(&state);
    *counts = (struct snapshot_counts){.items = saving.items};
    return item_writer_end(writer, true);
}

enum vnode_fate { VNODE_SKIPPED, VNODE_FLUSHED, VNODE_LOADED };

struct loading {
    const struct snapshot_store *to;
    struct snapshot_counts *counts;
    uint64_t now_ms, elapsed_ms;
    uint16_t vnode; /* of the items that come next */
    enum vnode_fate fate;
    bool has_stubs; /* the present block */
    struct prefetcher ahead;
};

static bool load_vnode(struct loading *loading, const struct block *block) {
    struct store *store = loading->to->store;
    const struct snapshot_host *host = loading->to->host;
    struct vnode_head head;
    if (!vnode_head_read(block, &head) || head.number >= store_count_vnodes(store)) return false;
    bool is_flushed = head.flush_in_ms && head.flush_in_ms <= loading->elapsed_ms;
    loading->vnode = (uint16_t)head.number;
    loading->fate = is_flushed ? VNODE_FLUSHED : VNODE_LOADED;
    if (host && !host->load_vnode(host->context, head.number, head.state))
        loading->fate = VNODE_SKIPPED;
    store_lock(store, head.number);
    store_raise_token(store, head.number, head.next_token);
    if (loading->fate == VNODE_LOADED) store_expect_items(store, head.number, head.item_count);
    if (head.flush_in_ms && loading->fate == VNODE_LOADED)
        store_flush(store, head.number, loading->now_ms + head.flush_in_ms - loading->elapsed_ms,
                    loading->now_ms);
    store_unlock(store, head.number);
    return true;
}

/* If the store has become smaller, a fill keeps the items that are worth most. But a fill may not
 * use all of a store that never evicts, as these items did. */
static void load_item(const struct loading *loading, struct record *item) {
    const struct snapshot_store *to = loading->to;
    if (loading->fate == VNODE_FLUSHED || !item_age(item, loading->elapsed_ms)) {
        loading->counts->expired++;
        return;
    }
    if (store_is_full(to->store)) item->kind = RECORD_PUT;
    if (loading->has_stubs)
        store_apply_stub(to->store, item, loading->now_ms);
    else if (item->value.size <= to->max_value_bytes)
        store_apply(to->store, item, loading->now_ms);
    loading->counts->unfit++; /* until the survivors are counted */
}

FLATTEN static uint32_t read_ahead(struct loading *loading, struct wire_reader *reader,
                                   struct record items[ITEMS_AHEAD]) {
    struct store *store = loading->to->store;
    uint32_t count = 0;
    for (; count < ITEMS_AHEAD && item_read(reader, &items[count]); count++) {
        struct key *key = &items[count].key;
        key->vnode = loading->vnode;
        key->hash = store_hash(store, key->data, key->size);
        prefetch_add(&loading->ahead, store, key);
    }
    return count;
}

static bool load_items(struct loading *loading, const struct block *block) {
    loading->has_stubs = block->kind == BLOCK_STUBS;
    if (loading->fate == VNODE_SKIPPED || (loading->has_stubs && loading->counts->disk_objection))
        return true;
    struct wire_reader reader = wire_read(block->body, block->size);
    wire_get_uint(&reader, UINT64_MAX); /* the head's time again */
    struct store *store = loading->to->store;
    while (wire_left(&reader)) {
        struct record items[ITEMS_AHEAD];
        uint32_t first_turn = loading->ahead.added;
        uint32_t count = read_ahead(loading, &reader, items);
        for (uint32_t i = 0; i < count;) {
            store_lock(store, loading->vnode);
            for (uint32_t end = MIN_OF(i + ITEMS_PER_STEP, count); i < end; i++) {
                prefetch_reach(&loading->ahead, store, first_turn + i, &items[i].key);
                load_item(loading, &items[i]);
            }
            store_unlock(store, loading->vnode);
            store_await_packing(store, loading->now_ms);
        }
    }
    return wire_done(&reader);
}

static bool load_blocks(struct loading *loading, struct item_reader *reader) {
    for (struct block block; item_reader_next(reader, &block);) {
        if (block.kind == BLOCK_END) return true;
        if ((block.kind == BLOCK_VNODE && !load_vnode(loading, &block)) ||
            ((block.kind == BLOCK_ITEMS || block.kind == BLOCK_STUBS) &&
             !load_items(loading, &block)))
            return item_reader_reject(reader);
    }
    return false;
}

static const char *find_objection(const struct snapshot_store *to, const struct file_head *head) {
    if (head->purpose != FILE_MEMORY) return "is not a memory file";
    if (!to->host != !head->state.size)
        return to->host ? "is from a standalone node" : "is from a node of a cluster";
    if (head->vnodes != store_count_vnodes(to->store)) return "is from another kind of node";
    return to->host ? to->host->load_node(to->host->context, head->state) : NULL;
}

bool snapshot_load(const struct snapshot_store *to, struct item_reader *reader,
                   const struct file_head *head, struct instant at,
                   struct snapshot_counts *counts) {
    *counts = (struct snapshot_counts){.clock_went_back = at.wall_ms < head->written_ms};
    const char *objection = find_objection(to, head);
    if (objection) return failure_set(&reader->failure, "%s", objection);
    struct loading loading = {
        .to = to,
        .counts = counts,
        .now_ms = at.now_ms,
        .elapsed_ms = counts->clock_went_back ? UINT64_MAX : at.wall_ms - head->written_ms};
    if (head->disk.size)
        counts->disk_objection =
            store_resume_disk(to->store, head->disk, to->disk_label, loading.elapsed_ms);
    bool ok = load_blocks(&loading, reader);
    store_end_resuming(to->store);
    for (uint32_t vnode = 0; vnode < store_count_vnodes(to->store); vnode++) {
        store_lock(to->store, vnode);
        if (!ok) store_flush(to->store, vnode, at.now_ms, at.now_ms);
        counts->items += store_count_items(to->store, vnode);
        store_unlock(to->store, vnode);
    }
    counts->unfit -= counts->items;
    return ok;
}
