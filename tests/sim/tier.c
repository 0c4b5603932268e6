#include "tests/sim/tier.h"

#include "store/records.h"
#include "tests/sim/history.h"

#include <errno.h>

enum { CACHED_WRITES = 4 }; /* the latest of a file, which a power cut may undo in part */

/* It lasts as long as the world. */
struct operation {
    struct tier *tier;
    struct disk_io *io; /* NULL once it has finished */
    bool has_bytes;     /* a read that took them as it began */
    TAILQ_ENTRY(operation) entry;
};

TAILQ_HEAD(operations, operation);

struct extent {
    uint64_t offset, size;
};

struct tier_file {
    char *bytes;
    char *meant; /* what it would hold, had every write that was started gone well */
    uint64_t label, used_bytes;
    uint64_t faulty_until_ns[TIER_FAULTS];
    struct operations reads, writes; /* oldest first */
    struct extent cached[CACHED_WRITES];
    uint64_t write_count;
};

struct tier {
    struct world *world;
    struct process *process; /* that has it open */
    uint32_t file_count;
    uint64_t file_bytes;
    bool was_faulty;
    char *exported; /* a segment's worth */
    struct tier_file files[TIER_MOST_FILES];
};

#define FOR_EACH_FILE(name, tier)                                                                  \
    for (struct tier_file *name = (tier)->files; /* NOLINT(bugprone-macro-parentheses) */          \
         (name) < (tier)->files + (tier)->file_count; (name)++)

void tier_install(struct node *node, uint32_t file_count, uint64_t file_bytes) {
    struct world *world = node->world;
    CHECK(file_count <= TIER_MOST_FILES && !node->process);
    struct tier *tier = node->tier = world_alloc(world, 1, sizeof *tier);
    *tier = (struct tier){.world = world,
                          .file_count = file_count,
                          .file_bytes = file_bytes,
                          .exported = world_alloc(world, (file_count * file_bytes) / 16, 1)};
    FOR_EACH_FILE (file, tier) {
        file->bytes = world_alloc(world, file_bytes, 1);
        file->meant = world_alloc(world, file_bytes, 1);
        TAILQ_INIT(&file->reads);
        TAILQ_INIT(&file->writes);
    }
}

void tier_spoil(struct node *node, enum tier_fault fault, uint32_t files, uint64_t duration_ns) {
    static const char *const names[] = {"IS SLOW", "HANGS",        "FAILS READS",  "FAILS WRITES",
                                        "IS FULL", "TEARS WRITES", "LOSES WRITES", "FLIPS BITS"};
    struct tier *tier = node->tier;
    TRACE(tier->world, "n%u's DISK TIER (files %#x) %s for %.3f", node->index, files, names[fault],
          (double)duration_ns / 1e9);
    tier->was_faulty |= fault != TIER_SLOW;
    FOR_EACH_FILE (file, tier)
        if (files >> (file - tier->files) & 1)
            file->faulty_until_ns[fault] = tier->world->now_ns + duration_ns;
}

/* Around DISK_PATIENCE_MS, DISK_WRITE_HUNG_MS and DISK_GIVE_UP_MS. */
static void churn(void *subject) {
    static const uint32_t most_ms[] = {100, 1000, 1000, 4000, 13000};
    struct node *node = subject;
    struct world *world = node->world;
    uint64_t duration_ns =
        MS(1 + world_below(world, most_ms[world_below(world, COUNT_OF(most_ms))]));
    enum tier_fault fault = world_below(world, TIER_FAULTS);
    tier_spoil(node, fault, 1 + world_below(world, TIER_ALL_FILES), duration_ns);
    world_post(world, world->now_ns + world_between(world, 0, duration_ns + SECONDS(6)), churn,
               node);
}

void tier_churn(struct node *node) {
    world_post(node->world, node->world->now_ns + world_between(node->world, 0, SECONDS(6)), churn,
               node);
}

static bool has_fault(const struct tier *tier, const struct tier_file *file,
                      enum tier_fault fault) {
    return tier->world->now_ns < file->faulty_until_ns[fault];
}

static bool strikes(const struct tier *tier, const struct tier_file *file, enum tier_fault fault) {
    return has_fault(tier, file, fault) &&
           (!tier->world->config.spares_some_io || world_chance(tier->world, 70));
}

/* These two return 0 or an errno. */

static int read_bytes(const struct tier *tier, const struct disk_io *io) {
    const struct tier_file *file = &tier->files[io->file];
    if (strikes(tier, file, TIER_FAILS_READS)) return EIO;
    memcpy(io->bytes, file->bytes + io->offset, io->size);
    if (strikes(tier, file, TIER_FLIPS_BITS))
        ((uint8_t *)io->bytes)[world_below(tier->world, io->size)] ^=
            (uint8_t)(1U << world_below(tier->world, 8));
    return 0;
}

static int write_bytes(struct tier *tier, const struct disk_io *io, bool is_cut_short) {
    CHECK(io);
    struct tier_file *file = &tier->files[io->file];
    if (has_fault(tier, file, TIER_IS_FULL) && io->offset + io->size > file->used_bytes)
        return ENOSPC;
    file->label = store_disk_label(tier->process->store);
    int error = strikes(tier, file, TIER_FAILS_WRITES) ? EIO : 0;
    uint32_t size = io->size;
    if (error || is_cut_short || strikes(tier, file, TIER_TEARS_WRITES))
        size = world_below(tier->world, size);
    if (strikes(tier, file, TIER_LOSES_WRITES)) size = 0;
    memcpy(file->bytes + io->offset, io->bytes, size);
    file->used_bytes = MAX_OF(file->used_bytes, io->offset + size);
    file->cached[file->write_count++ % CACHED_WRITES] = (struct extent){io->offset, size};
    return error;
}

static void finish(struct operation *operation, int error) {
    struct disk_io *io = operation->io;
    CHECK(io);
    struct tier_file *file = &operation->tier->files[io->file];
    TAILQ_REMOVE(io->is_write ? &file->writes : &file->reads, operation, entry);
    operation->io = NULL;
    io->finish(io, error);
}

static void finish_first_write(struct tier *tier, const struct tier_file *file) {
    struct operation *first = TAILQ_FIRST(&file->writes);
    finish(first, write_bytes(tier, first->io, false));
}

/* Writes end in order, so one takes those before it along. */
static void complete(void *subject) {
    struct operation *operation = subject;
    struct tier *tier = operation->tier;
    if (!operation->io) return;
    const struct tier_file *file = &tier->files[operation->io->file];
    if (has_fault(tier, file, TIER_HANGS)) {
        uint64_t at_ns =
            MIN_OF(file->faulty_until_ns[TIER_HANGS], tier->world->now_ns + SECONDS(1));
        world_post(tier->world, at_ns, complete, operation);
    } else if (operation->io->is_write) {
        while (operation->io) finish_first_write(tier, file);
    } else {
        struct worker *waiter = &tier->process->workers[operation->io->thread];
        finish(operation, operation->has_bytes ? 0 : read_bytes(tier, operation->io));
        waiter->loads.has_news = true;
        thread_wake(&waiter->thread);
    }
}

/* Some reads are served from the page cache, at once. Of the others, some see the file as it was
 * when they began, and some as it is when they end. */
static void start(void *context, struct disk_io *io) {
    struct tier *tier = context;
    struct world *world = tier->world;
    struct tier_file *file = &tier->files[io->file];
    CHECK(io->file < tier->file_count && io->size && io->offset + io->size <= tier->file_bytes);
    bool is_slow = has_fault(tier, file, TIER_SLOW);
    if (io->is_write) {
        memcpy(file->meant + io->offset, io->bytes, io->size);
    } else if (!is_slow && !has_fault(tier, file, TIER_HANGS) && world_chance(world, 25)) {
        io->finish(io, read_bytes(tier, io));
        return;
    }
    struct operation *operation = world_alloc(world, 1, sizeof *operation);
    *operation = (struct operation){
        tier, io, .has_bytes = !io->is_write && world_chance(world, 50) && !read_bytes(tier, io)};
    TAILQ_INSERT_TAIL(io->is_write ? &file->writes : &file->reads, operation, entry);
    world_post(world, world->now_ns + world_between(world, US(50), is_slow ? MS(40) : US(500)),
               complete, operation);
}

struct disk_config tier_open(struct process *process) {
    struct tier *tier = process->node->tier;
    if (!tier) return (struct disk_config){0};
    tier->process = process;
    return (struct disk_config){.file_count = tier->file_count,
                                .file_bytes = {tier->file_bytes, tier->file_bytes},
                                .file_names = {"first", "second"},
                                .start = start,
                                .context = tier};
}

uint64_t tier_found_label(const struct node *node) {
    if (!node->tier) return 0;
    FOR_EACH_FILE (file, node->tier)
        if (file->label) return file->label;
    return 0;
}

void tier_flush(struct process *process) {
    struct tier *tier = process->node->tier;
    if (store_flush_disk(process->store)) return;
    FOR_EACH_FILE (file, tier)
        while (!TAILQ_EMPTY(&file->writes) && !has_fault(tier, file, TIER_HANGS))
            finish_first_write(tier, file);
}

static void lose_page_cache(struct world *world, struct tier_file *file) {
    for (const struct extent *write = file->cached; write < file->cached + CACHED_WRITES; write++) {
        uint64_t kept = world_between(world, 0, write->size);
        memset(file->bytes + write->offset + kept, 0, write->size - kept);
    }
}

void tier_close(struct process *process) {
    struct tier *tier = process->node->tier;
    if (!tier) return;
    tier_judge(process);
    FOR_EACH_FILE (file, tier) {
        if (!TAILQ_EMPTY(&file->writes)) write_bytes(tier, TAILQ_FIRST(&file->writes)->io, true);
        while (!TAILQ_EMPTY(&file->writes)) finish(TAILQ_FIRST(&file->writes), ECANCELED);
        while (!TAILQ_EMPTY(&file->reads)) finish(TAILQ_FIRST(&file->reads), ECANCELED);
        if (!process->node->powered) lose_page_cache(tier->world, file);
    }
    tier->process = NULL;
}

/* A memory file from a backup names records that may be gone. */
void tier_judge(const struct process *process) {
    const struct node *node = process->node;
    if (!node->tier || node->tier->was_faulty || process->has_old_memory_file) return;
    const _Atomic uint64_t *counters = process->store->disk->counters;
    if (counters[DISK_BAD_RECORDS] || counters[DISK_UNREADABLE])
        world_fail(process->world, "lost write: n%u could not read a record from a good disk",
                   node->index);
}

/* False if another has taken its place. */
static bool read_as_written(const struct tier *tier, struct disk *disk, const struct item *stub,
                            struct disk_record *record) {
    uint64_t address = stub_address(disk, stub);
    uint32_t size =
        (uint32_t)MIN_OF(disk_size_of_code(stub_size_code(stub)),
                         disk_segment_bytes(disk) - disk_offset_in_segment(disk, address));
    struct disk_io io;
    disk_aim(disk, address, &io);
    if (!disk_copy_buffered(disk, address, tier->exported, size))
        memcpy(tier->exported, tier->files[io.file].meant + io.offset, size);
    return disk_record_read(tier->exported, size, disk_record_seed(disk, address), true, record);
}

void tier_export(const struct process *process, const struct key *key, uint64_t now_ms,
                 struct record *record) {
    struct store *store = process->store;
    struct store_entry entry;
    entry_find(&entry, shard_enter(store, key->vnode, now_ms), key);
    struct disk_record written;
    if (!entry.item || !item_is_stub(entry.item) ||
        !read_as_written(process->node->tier, store->disk, entry.item, &written)) {
        store_export(store, key, now_ms, record);
        return;
    }
    *record = (struct record){.key = *key, .value = written.value, .kind = RECORD_PUT};
    records_describe_item(entry.shard, entry.item, *slot_meta(entry.place.slot), record);
    record->flags = written.flags;
}

bool tier_holds(const struct node *node, uint32_t number) {
    struct store *store = node->process->store;
    struct key key = history_key(node->world->history, number);
    key.hash = store_hash(store, key.data, key.size);
    store_lock(store, key.vnode);
    bool is_on_disk = store_is_on_disk(store, &key, process_now_ms(node->process));
    store_unlock(store, key.vnode);
    return is_on_disk;
}
