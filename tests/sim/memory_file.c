#include "tests/sim/memory_file.h"

#include "replication/saved_state.h"
#include "tests/sim/history.h"
#include "tests/sim/host.h"
#include "tests/sim/tier.h"
#include "tests/sim/worker.h"

struct saved_item {
    struct record record;
    struct saved_item *next;
    uint32_t key; /* its number, which a stub does not show */
};

struct saved_vnode {
    bool is_saved;
    struct value state;
    uint64_t next_token, flush_in_ms;
    struct saved_item *items;
};

/* It lasts as long as the world. */
struct memory_file {
    struct world *world;
    const struct process *saver;
    uint64_t saved_ns;
    struct value state, disk; /* a standalone node has no state, nor have its vnodes */
    struct saved_vnode *vnodes;
};

static struct value keep_bytes(struct world *world, struct value value) {
    char *bytes = world_alloc(world, value.size + 1, 1);
    value_copy(value, bytes);
    return (struct value){.data = bytes, .size = value.size};
}

static struct value keep_state(struct world *world, struct buffer *state) {
    struct value kept =
        keep_bytes(world, (struct value){buffer_data(state), NULL, (uint32_t)buffer_size(state)});
    buffer_free(state);
    return kept;
}

static void save_item(void *context, const struct record *record) {
    struct memory_file *file = context;
    struct saved_vnode *vnode = &file->vnodes[record->key.vnode];
    struct saved_item *item = world_alloc(file->world, 1, sizeof *item);
    struct key key = record->key;
    if (record->kind == RECORD_STUB) {
        memcpy(&key.hash, key.data, sizeof key.hash);
        key.size = 0;
    }
    *item = (struct saved_item){*record, vnode->items, worker_key_number(file->saver, &key)};
    item->record.key.data =
        keep_bytes(file->world, (struct value){record->key.data, NULL, record->key.size}).data;
    item->record.value = keep_bytes(file->world, record->value);
    vnode->items = item;
}

struct memory_file *memory_file_save(struct process *process) {
    struct world *world = process->world;
    struct store *store = process->store;
    uint64_t now_ms = process_now_ms(process);
    struct memory_file *file = world_alloc(world, 1, sizeof *file);
    struct buffer state = {0};
    struct buffer disk = {0};
    bool is_member = !world->config.standalone;
    if (is_member) saved_state_put_node(process->dataplane, &state);
    tier_flush(process);
    store_describe_disk(store, now_ms, &disk);
    *file = (struct memory_file){world,
                                 process,
                                 world->now_ns,
                                 keep_state(world, &state),
                                 keep_state(world, &disk),
                                 world_alloc(world, world->config.vnodes, sizeof *file->vnodes)};
    for (uint32_t i = 0; i < world->config.vnodes; i++) {
        if (is_member && !saved_state_put_vnode(process->dataplane, i, &state)) continue;
        store_lock(store, i);
        uint64_t flush_ms = store_planned_flush(store, i, now_ms);
        file->vnodes[i] =
            (struct saved_vnode){true, keep_state(world, &state), store_next_token(store, i),
                                 flush_ms == STORE_NEVER ? 0 : flush_ms - now_ms, NULL};
        struct scan scan = {.each = save_item, .context = file, .depth = SCAN_MEMORY};
        while (store_scan(store, i, &scan, now_ms)) continue;
        store_unlock(store, i);
    }
    return file;
}

static void load_items(struct process *process, const struct saved_item *item, int64_t down_ms,
                       uint64_t now_ms) {
    struct store *store = process->store;
    for (; item; item = item->next) {
        struct record record = item->record;
        if (record.ttl_ms != TTL_FOREVER && record.ttl_ms <= down_ms) continue;
        if (record.ttl_ms != TTL_FOREVER) record.ttl_ms -= down_ms;
        if (record.kind == RECORD_STUB) {
            if (!store_apply_stub(store, &record, now_ms))
                history_note_eviction(process->world->history, item->key);
            continue;
        }
        if (store_is_full(store)) record.kind = RECORD_PUT;
        record.key.hash = store_hash(store, record.key.data, record.key.size);
        store_apply(store, &record, now_ms);
    }
}

uint64_t memory_file_load(struct process *process, const struct memory_file *file) {
    struct dataplane *dataplane = process->dataplane;
    struct store *store = process->store;
    uint64_t now_ms = process_now_ms(process);
    uint64_t down_ms = (process->world->now_ns - file->saved_ns) / MS(1);
    bool is_member = !process->world->config.standalone;
    if (is_member && saved_state_get_node(dataplane, host_node_id(process->node), file->state.data,
                                          file->state.size))
        return 0;
    if (file->disk.size)
        store_resume_disk(store, file->disk, tier_found_label(process->node), down_ms);
    process->world->running = &process->workers[0].thread;
    process->world->is_loading = true;
    for (uint32_t i = 0; i < process->world->config.vnodes; i++) {
        const struct saved_vnode *vnode = &file->vnodes[i];
        if (!vnode->is_saved) continue;
        CHECK(!is_member ||
              saved_state_get_vnode(dataplane, i, vnode->state.data, vnode->state.size));
        store_lock(store, i);
        store_raise_token(store, i, vnode->next_token);
        if (vnode->flush_in_ms > down_ms)
            store_flush(store, i, now_ms + vnode->flush_in_ms - down_ms, now_ms);
        if (!vnode->flush_in_ms || vnode->flush_in_ms > down_ms)
            load_items(process, vnode->items, (int64_t)down_ms, now_ms);
        store_unlock(store, i);
    }
    process->world->is_loading = false;
    store_end_resuming(store);
    return is_member ? saved_state_end_load(dataplane, true, now_ms) : 0;
}
