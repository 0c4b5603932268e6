/* A memory file or a dump: both as it is, and with good checksums over bad contents. */
#include "node/items/snapshot.h"
#include "tests/fuzz/fuzzer.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VNODES = 4, NOW_MS = 1000, WALL_MS = 5000 };

static struct snapshot_store create_store(void) {
    struct store_config config = {
        .memory_bytes = STORE_MIN_BYTES, .max_value_bytes = 2000, .vnodes = VNODES, .threads = 1};
    return (struct snapshot_store){store_create(&config, NOW_MS), config.max_value_bytes, NULL, 0};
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
    char bytes[512];
    fuzzer_add_seed(bytes, (size_t)pread(writer.fd, bytes, sizeof bytes, 0));
    close(writer.fd);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    add_seed(FILE_MEMORY);
    add_seed(FILE_DUMP);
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

/* What has been loaded can be saved again. */
static void read_memory_file(struct item_reader *reader, const struct file_head *head) {
    struct snapshot_store store = create_store();
    struct instant at = {NOW_MS, WALL_MS};
    struct snapshot_counts counts;
    CHECK(snapshot_load(&store, reader, head, at, &counts) || !counts.items);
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
