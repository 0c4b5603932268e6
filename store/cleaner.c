#include "store/cleaner.h"

#include "base/array.h"
#include "store/disk/disk_read.h"
#include "store/disk/health.h"
#include "store/disk/reuse.h"
#include "store/eviction/evict.h"
#include "store/timers.h"

enum {
    STEP_WORK = 2048, /* slots */
    TABLE_WORK = 16,
    STEP_MOVES = 32,
    MOST_MOVES = 1024, /* whose reads are under way */
    MOVES_SHARE = 4,   /* of a file's write buffers, that those reads may come to */
};

/* A record that is being read, to be appended again. */
struct move {
    struct key key; /* with no bytes */
    struct disk_read *read;
    uint64_t started_ms;
};

struct cleaner {
    struct store *store;
    struct disk *disk;
    struct reuse_plan plan;
    uint64_t next_watch_ms;
    bool is_busy; /* the disk is being written */
    bool has_plan;
    uint32_t vnode; /* with `cursor`: where the walk is */
    uint64_t cursor;
    ARRAY_OF(struct move) moves; /* oldest first */
    uint64_t move_bytes;
};

struct cleaner *cleaner_create(struct store *store) {
    struct cleaner *cleaner = must_calloc(1, sizeof *cleaner);
    cleaner->store = store;
    cleaner->disk = store->disk;
    cleaner->plan.fates = must_calloc(store->disk->segment_count, 1);
    return cleaner;
}

void cleaner_destroy(struct cleaner *cleaner) {
    if (!cleaner) return;
    ARRAY_FOR_EACH (move, &cleaner->moves) disk_read_drop(move->read);
    array_free(&cleaner->moves);
    free(cleaner->plan.fates);
    free(cleaner);
}

static enum segment_fate find_fate(const struct cleaner *cleaner, uint64_t address) {
    return cleaner->plan.fates[address >> cleaner->disk->segment_shift];
}

/* An item that has changed its pool is not the one that was to give way. */
static bool is_kept(struct cleaner *cleaner, const struct item *stub, uint16_t meta) {
    uint64_t address = stub_address(cleaner->disk, stub);
    uint64_t bytes = disk_size_of_code(stub_size_code(stub));
    if (find_fate(cleaner, address) == FATE_COMPACTED ||
        (meta_pool(meta) == POOL_PERSISTENT &&
         disk_segment_at(cleaner->disk, address)->pool != POOL_PERSISTENT))
        return true;
    if (!meta_freq(meta) || cleaner->plan.kept_bytes < bytes) return false;
    cleaner->plan.kept_bytes -= bytes;
    return true;
}

static void judge(struct cleaner *cleaner, struct shard *shard, struct item *stub) {
    struct disk *disk = cleaner->disk;
    struct key key = index_key_of(&shard->store->index, stub);
    struct index_place place = index_locate(&shard->store->index, &key, stub);
    uint64_t address = stub_address(disk, stub);
    bool hangs = disk_hangs_at(disk, address);
    if (stub->deadline <= shard->tick) {
        pools_remove_expired(&shard->pools, stub, place);
    } else if (hangs || !is_kept(cleaner, stub, *slot_meta(place.slot))) {
        disk_count(disk, DISK_RECORDS_SKIPPED, 1);
        relaxed_add(&shard->pools.persistent_overflows,
                    meta_pool(*slot_meta(place.slot)) == POOL_PERSISTENT && !hangs &&
                        cleaner->store->config.persistent_share < 100);
        evict_item(&shard->pools, &place);
    } else {
        struct disk_read *read = disk_read_create(disk, address, stub_size_code(stub), true);
        array_push(&cleaner->moves, (struct move){key, read, shard->now_ms});
        cleaner->move_bytes += read->io.size;
    }
}

static bool may_move_more(const struct cleaner *cleaner) {
    return array_count(&cleaner->moves) < MOST_MOVES &&
           cleaner->move_bytes < cleaner->disk->max_queued_bytes / MOVES_SHARE;
}

static bool is_walking(const struct cleaner *cleaner) {
    return cleaner->vnode < cleaner->store->config.vnodes && may_move_more(cleaner);
}

/* Returns the work done. Removing an item may move every slot, but no other item. */
static uint32_t walk_table(struct cleaner *cleaner, struct shard *shard) {
    struct index_finds finds;
    const struct index *index = &shard->store->index;
    cleaner->cursor =
        index_scan(index, cleaner->vnode, cleaner->cursor, CUCKOO_MAX_BUCKETS, &finds);
    cleaner->vnode += !cleaner->cursor;
    for (uint32_t i = 0; i < finds.count; i++) {
        struct item *item = finds.items[i];
        if (meta_is_stub(finds.metas[i]) && find_fate(cleaner, stub_address(cleaner->disk, item)))
            judge(cleaner, shard, item);
    }
    return finds.count + TABLE_WORK;
}

static void walk(struct cleaner *cleaner, uint64_t now_ms) {
    size_t started = array_count(&cleaner->moves);
    struct shard *shard = shard_of(cleaner->store, cleaner->vnode);
    shard_lock(shard);
    shard_set_time(shard, now_ms);
    for (uint32_t work = 0; work < STEP_WORK && is_walking(cleaner) &&
                            shard_of(cleaner->store, cleaner->vnode) == shard;)
        work += walk_table(cleaner, shard);
    shard_unlock(shard);
    for (; started < array_count(&cleaner->moves); started++)
        disk_read_start(array_at(&cleaner->moves, started)->read, 0);
}

/* Returns false if it must wait for a write buffer. */
static bool move_record(struct shard *shard, const struct move *move) {
    struct disk *disk = shard->store->disk;
    const struct disk_read *read = move->read;
    struct index_place place = index_find_hash(&shard->store->index, &move->key, NULL);
    struct item *item =
        place.slot.bucket ? arena_at(shard->slab.arena, *slot_ref(place.slot)) : NULL;
    if (!item || !item_is_stub(item) || !disk_read_is_of(read, stub_address(disk, item)))
        return true;
    enum pool pool = meta_pool(*slot_meta(place.slot));
    struct stub stub = {.hash = move->key.hash, .size_code = stub_size_code(item)};
    enum read_state state = read->state;
    enum append_result result = APPEND_NO_ROOM;
    if (state == READ_GOOD) {
        struct disk_record record = read->record;
        record.idle_s = disk_read_idle_s(read, shard->now_ms);
        result = disk_append(disk, pool, record, true, shard->now_ms, &stub.address);
    }
    if (result == APPEND_BUSY) return false;
    disk_count(disk, result == APPEND_DONE ? DISK_RECORDS_MOVED : DISK_RECORDS_LOST, 1);
    disk_count(disk, DISK_BAD_RECORDS, state == READ_BAD);
    if (result != APPEND_DONE) {
        evict_item(&shard->pools, &place);
        return true;
    }
    disk_count_live(disk, read->address, stub.size_code, -1);
    stub_fill(disk, item, stub);
    *slot_meta(place.slot) = meta_of_stub(pool, 0, 0);
    return true;
}

/* Returns whether it could go on at once. */
static bool finish_moves(struct cleaner *cleaner, uint64_t now_ms) {
    for (uint32_t done = 0; !array_is_empty(&cleaner->moves); done++) {
        if (done == STEP_MOVES) return true;
        const struct move *move = array_at(&cleaner->moves, 0);
        if (!disk_read_has_ended(move->read) &&
            store_time(cleaner->store, now_ms) < move->started_ms + DISK_GIVE_UP_MS)
            return false;
        disk_read_give_up(move->read);
        struct shard *shard = shard_of(cleaner->store, move->key.vnode);
        shard_lock(shard);
        shard_set_time(shard, now_ms);
        bool is_done = move_record(shard, move);
        shard_unlock(shard);
        if (!is_done) return false;
        cleaner->move_bytes -= move->read->io.size;
        disk_read_drop(array_pop_front(&cleaner->moves).read);
    }
    return false;
}

static uint64_t choose_rest_ms(const struct cleaner *cleaner) {
    if (cleaner->is_busy) return CLEANER_BUSY_MS;
    return reuse_is_near(cleaner->disk) ? CLEANER_ALERT_MS : CLEANER_IDLE_MS;
}

uint64_t cleaner_step(struct cleaner *cleaner, uint64_t now_ms) {
    struct store *store = cleaner->store;
    if (now_ms >= cleaner->next_watch_ms) {
        cleaner->next_watch_ms = now_ms + CLEANER_BUSY_MS;
        cleaner->is_busy = disk_watch(cleaner->disk, store_time(store, now_ms));
    } else if (!cleaner->has_plan) {
        return cleaner->next_watch_ms - now_ms;
    }
    if (!cleaner->has_plan) {
        cleaner->vnode = 0;
        cleaner->has_plan =
            reuse_plan(cleaner->disk, store->config.persistent_share, &cleaner->plan);
        if (!cleaner->has_plan) return choose_rest_ms(cleaner);
    }
    if (is_walking(cleaner)) walk(cleaner, now_ms);
    if (finish_moves(cleaner, now_ms) || is_walking(cleaner)) return 0;
    if (!array_is_empty(&cleaner->moves)) return 1;
    reuse_end(cleaner->disk);
    cleaner->has_plan = false;
    cleaner->next_watch_ms = now_ms; /* the next plan frees the segments */
    return 0;
}
