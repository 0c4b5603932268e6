/* A memory file or a dump: both as it is, and with good checksums over bad contents. */
#include "node/items/snapshot.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VNODES = 4, NOW_MS = 1000, WALL_MS = 5000, TIER_BYTES = 64 << 10, MOST_WRITES = 1024 };

/* A disk tier. It keeps the records of the seed that has stubs, and loses all that come later. */
static struct {
    char bytes[TIER_BYTES];
    uint64_t label;
    struct disk_io *writes[MOST_WRITES];
    uint32_t write_count;
} tier;

static void start_io(void *context, struct disk_io *io) {
    (void)context;
    CHECK(!io->file && io->offset + io->size <= TIER_BYTES && tier.write_count < MOST_WRITES);
    if (io->is_write) {
        if (!tier.label) memcpy(tier.bytes + io->offset, io->bytes, io->size);
        tier.writes[tier.write_count++] = io;
    } else {
        memcpy(io->bytes, tier.bytes + io->offset, io->size);
        io->finish(io, 0);
    }
}

static void finish_writes(struct store *store) {
    store_flush_disk(store);
    for (uint32_t i = 0; i < tier.write_count; i++) tier.writes[i]->finish(tier.writes[i], 0);
    tier.write_count = 0;
}

static struct snapshot_store create_store(bool has_disk) {
    struct store_config config = {
        .memory_bytes = STORE_MIN_BYTES,
        .max_value_bytes = 2000,
        .vnodes = VNODES,
        .threads = 1,
        .disk = {.file_count = has_disk, .file_bytes = {TIER_BYTES}, .start = start_io}};
    return (struct snapshot_store){store_create(&config, NOW_MS), config.max_value_bytes, NULL,
                                   tier.label};
}

static void add_file_as_seed(int fd) {
    char bytes[4096];
    ssize_t size = pread(fd, bytes, sizeof bytes, 0);
    CHECK(size > 0 && size < (ssize_t)sizeof bytes);
    fuzzer_add_seed(bytes, (size_t)size);
    close(fd);
}

/* Stores items until a few are on disk, and removes the others. */
static void add_seed_with_stubs(void) {
    static const char value[1500];
    struct snapshot_store from = create_store(true);
    struct store *store = from.store;
    for (uint32_t step = 0; step < 2 * 48; step++) {
        char name = (char)('0' + (step % 48));
        struct record item = {.key = {&name, store_hash(store, &name, 1), step % VNODES, .size = 1},
                              .value = {value, NULL, sizeof value},
                              .token = 1 + step,
                              .ttl_ms = step % 2 ? 70000 : TTL_FOREVER,
                              .kind = step < 48 ? RECORD_PUT : RECORD_DROP};
        store_lock(store, item.key.vnode);
        if (!store_is_on_disk(store, &item.key, NOW_MS)) store_apply(store, &item, NOW_MS);
        store_unlock(store, item.key.vnode);
        finish_writes(store);
    }
    struct item_writer writer = {.fd = memfd_create("seed", 0)};
    struct snapshot_counts counts;
    CHECK(snapshot_save(&from, &writer, (struct instant){NOW_MS, WALL_MS - 1}, &counts) &&
          counts.items);
    add_file_as_seed(writer.fd);
    tier.label = store_disk_label(store);
    store_destroy(store);
}

static void add_seed(enum file_purpose purpose) {
    struct item_writer writer = {.fd = memfd_create("seed", 0)};
    item_writer_begin(&writer, &(struct file_head){purpose, WALL_MS - 1, VNODES, {0}, {0}});
    if (purpose == FILE_MEMORY)
        item_writer_add_vnode(&writer, &(struct vnode_head){1, 9, 300, {0}, 100});
    struct record item = {
        .key = {.data = "key", .size = 3}, .value = {"value", NULL, 5}, .token = 8};
    item_writer_add(&writer, &item, WALL_MS - 1);
    item.key.size = 2;
    item.ttl_ms = 70000;
    item_writer_add(&writer, &item, WALL_MS - 1);
    CHECK(item_writer_end(&writer, true));
    add_file_as_seed(writer.fd);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_seed(FILE_MEMORY);
    add_seed(FILE_DUMP);
    add_seed_with_stubs();
    return 0;
}

static void read_dump(struct item_reader *reader) {
    for (struct block block; item_reader_next(reader, &block) && block.kind != BLOCK_END;) {
        struct wire_reader items = wire_read(block.body, block.size);
        uint64_t at_ms = wire_get_uint(&items, UINT64_MAX);
        for (struct record item; item_read(&items, &item);)
            CHECK(!item_age(&item, at_ms) || item.ttl_ms >= 0);
    }
}

static void ignore_item(void *context, const struct record *item) {
    (void)context, (void)item;
}

/* Reads the record of every stub, and lets the cleaner see their segments. */
static void use_disk(struct store *store) {
    for (uint32_t vnode = 0; vnode < VNODES; vnode++) {
        struct scan scan = {.each = ignore_item};
        for (bool has_more = true; has_more;) {
            store_lock(store, vnode);
            has_more = store_scan(store, vnode, &scan, NOW_MS);
            store_unlock(store, vnode);
            CHECK(!scan.load || load_start(scan.load, store, 0));
        }
    }
    for (int step = 0; step < 20; step++) store_maintain(store, 0, NOW_MS);
    finish_writes(store);
}

/* What has been loaded can be saved again. */
static void read_memory_file(struct item_reader *reader, const struct file_head *head) {
    struct snapshot_store store = create_store(head->written_ms % 2); /* as in the seeds */
    struct instant at = {NOW_MS, WALL_MS};
    struct snapshot_counts counts;
    CHECK(snapshot_load(&store, reader, head, at, &counts) || !counts.items);
    use_disk(store.store);
    CHECK(snapshot_save(&store, &(struct item_writer){.fd = reader->fd}, at, &counts));
    store_destroy(store.store);
}

static void read_file(const char *data, size_t size) {
    struct item_reader reader = {.fd = memfd_create("input", 0)};
    CHECK(pwrite(reader.fd, data, size, 0) == (ssize_t)size);
    struct file_head head;
    if (item_reader_begin(&reader, &head)) {
        if (head.purpose == FILE_DUMP)
            read_dump(&reader);
        else
            read_memory_file(&reader, &head);
    }
    item_reader_free(&reader);
    close(reader.fd);
}

static void mend_checksums(char *data, size_t size) {
    uint64_t checksum = 0;
    for (size_t at = ITEM_PREAMBLE_BYTES; at + BLOCK_HEADER_BYTES <= size;) {
        uint32_t body_size = 0;
        memcpy(&body_size, data + at + 1, sizeof body_size);
        struct block block = {(uint8_t)data[at], data + at + BLOCK_HEADER_BYTES,
                              le32toh(body_size)};
        if (block.size > size - at - BLOCK_HEADER_BYTES) return;
        checksum = block_checksum(&block, checksum);
        memcpy(data + at + 1 + sizeof body_size, &(uint64_t){htole64(checksum)}, sizeof checksum);
        at += BLOCK_HEADER_BYTES + block.size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *copy = must_calloc(size + 1, 1);
    if (size) memcpy(copy, data, size);
    read_file(copy, size);
    mend_checksums(copy, size);
    read_file(copy, size);
    free(copy);
    return 0;
}
