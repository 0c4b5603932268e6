#include "node/items/snapshot.h"
#include "tests/unit/node/sandbox.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VNODES = 2, NOW_MS = 5000, SAVED_MS = 1000000 };

static struct store *create_store(void) {
    return store_create(&(struct store_config){.memory_bytes = 1 << 20,
                                               .max_value_bytes = 1000,
                                               .vnodes = VNODES,
                                               .threads = 1,
                                               .persistent_ttl_s = 1000},
                        NOW_MS);
}

/* A key's vnode is the parity of its first letter. */
static struct result run(struct store *store, enum op op, const char *key, int32_t ttl_s,
                         uint64_t now_ms) {
    struct request request = {.key = {.data = key,
                                      .hash = store_hash(store, key, strlen(key)),
                                      .vnode = (uint8_t)key[0] % VNODES,
                                      .size = (uint8_t)strlen(key)},
                              .op = (uint8_t)op,
                              .value = "value",
                              .value_size = op == OP_SET ? 5 : 0,
                              .ttl_s = ttl_s};
    struct result result;
    store_write(store, &request, now_ms, &result, NULL);
    return result;
}

static bool has(struct store *store, const char *key, uint64_t now_ms) {
    return run(store, OP_GET, key, 0, now_ms).status == STATUS_OK;
}

/* "a" lasts for ever and "b" for 10 s. A flush of "a"'s vnode is due in 20 s. */
static struct buffer save(const struct snapshot_host *host) {
    struct store *store = create_store();
    store_raise_token(store, 0, 700);
    run(store, OP_SET, "a", 0, NOW_MS);
    run(store, OP_SET, "b", 10, NOW_MS);
    store_flush(store, 'a' % VNODES, NOW_MS + 20000, NOW_MS);
    struct item_writer writer = {.fd = memfd_create("items", 0)};
    struct snapshot_counts counts;
    assert_true(snapshot_save(&(struct snapshot_store){store, 1000, host, 0}, &writer,
                              (struct instant){NOW_MS, SAVED_MS}, &counts));
    struct buffer bytes = {0};
    char *at = buffer_reserve(&bytes, writer.bytes);
    buffer_commit(&bytes, at + pread(writer.fd, at, writer.bytes, 0));
    close(writer.fd);
    store_destroy(store);
    return bytes;
}

struct loaded {
    struct store *store;
    struct snapshot_counts counts;
    struct failure failure;
    bool ok;
};

static struct loaded load(const char *data, size_t size, int64_t down_ms,
                          const struct snapshot_host *host) {
    struct loaded loaded = {.store = create_store()};
    struct item_reader reader = {.fd = memfd_create("items", 0)};
    assert_int_equal(pwrite(reader.fd, data, size, 0), size);
    struct file_head head;
    loaded.ok =
        item_reader_begin(&reader, &head) &&
        snapshot_load(&(struct snapshot_store){loaded.store, 1000, host, 0}, &reader, &head,
                      (struct instant){NOW_MS, (uint64_t)(SAVED_MS + down_ms)}, &loaded.counts);
    loaded.failure = reader.failure;
    item_reader_free(&reader);
    close(reader.fd);
    return loaded;
}

static struct loaded restart(int64_t down_ms, const struct snapshot_host *before,
                             const struct snapshot_host *after) {
    struct buffer bytes = save(before);
    struct loaded loaded = load(buffer_data(&bytes), buffer_size(&bytes), down_ms, after);
    buffer_free(&bytes);
    return loaded;
}

static void test_time_down_counts_against_lifetimes_and_flushes(void **state) {
    (void)state;
    struct store *store = restart(4000, NULL, NULL).store;
    assert_true(has(store, "b", NOW_MS + 5000));
    assert_false(has(store, "b", NOW_MS + 6000));
    assert_true(has(store, "a", NOW_MS + 15999));
    assert_false(has(store, "a", NOW_MS + 16000));
    store_destroy(store);

    static const struct {
        int64_t down_ms;
        uint64_t items;
    } cases[] = {{0, 2}, {10000, 1}, {20000, 0}, {-1, 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct loaded loaded = restart(cases[i].down_ms, NULL, NULL);
        assert_true(loaded.ok);
        assert_int_equal(loaded.counts.items, cases[i].items);
        assert_int_equal(loaded.counts.expired, 2 - cases[i].items);
        assert_int_equal(run(loaded.store, OP_SET, "b", 0, NOW_MS).token, 701);
        store_destroy(loaded.store);
    }
}

static void expect_empty_start(const char *data, size_t size) {
    struct loaded loaded = load(data, size, 0, NULL);
    assert_false(loaded.ok);
    assert_true(loaded.failure.text[0]);
    assert_false(has(loaded.store, "a", NOW_MS) || has(loaded.store, "b", NOW_MS));
    store_destroy(loaded.store);
}

static void test_every_cut_and_every_changed_byte_is_noticed(void **state) {
    (void)state;
    struct buffer bytes = save(NULL);
    for (size_t i = 0; i < buffer_size(&bytes); i++) {
        expect_empty_start(buffer_data(&bytes), i);
        buffer_data(&bytes)[i] ^= 4;
        expect_empty_start(buffer_data(&bytes), buffer_size(&bytes));
        buffer_data(&bytes)[i] ^= 4;
    }
    buffer_append(&bytes, "", 1);
    expect_empty_start(buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void save_node(void *context, struct buffer *state) {
    buffer_append(state, context, 1);
}

static bool save_vnode(void *context, uint32_t vnode, struct buffer *state) {
    (void)context;
    buffer_append(state, vnode ? "1" : "0", 1);
    return true;
}

static const char *load_node(void *context, struct value state) {
    return *state.data == *(char *)context ? NULL : "is from another node";
}

static bool load_vnode(void *context, uint32_t vnode, struct value state) {
    (void)context;
    assert_int_equal(*state.data, '0' + vnode);
    return vnode == 'a' % VNODES;
}

static void test_a_host_chooses_files_and_vnodes(void **state) {
    (void)state;
    static char names[] = "xy";
    struct snapshot_host one = {save_node, save_vnode, load_node, load_vnode, &names[0]};
    struct snapshot_host other = {save_node, save_vnode, load_node, load_vnode, &names[1]};
    struct loaded loads[] = {restart(0, &one, &one), restart(0, &one, &other),
                             restart(0, &one, NULL), restart(0, NULL, &one)};
    assert_true(loads[0].ok && has(loads[0].store, "a", NOW_MS));
    assert_false(has(loads[0].store, "b", NOW_MS));
    ASSERT_CONTAINS(loads[1].failure.text, "another node");
    ASSERT_CONTAINS(loads[2].failure.text, "a cluster");
    ASSERT_CONTAINS(loads[3].failure.text, "standalone");
    for (size_t i = 0; i < COUNT_OF(loads); i++) store_destroy(loads[i].store);
}

static void test_the_expected_number_of_items_is_only_advice(void **state) {
    (void)state;
    enum { KEYS = 1000 };
    static const uint64_t guesses[] = {0, 100, KEYS, 3000, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(guesses); i++) {
        struct store *store = create_store();
        store_expect_items(store, 'b' % VNODES, guesses[i]);
        static const enum op ops[] = {OP_SET, OP_GET, OP_DELETE, OP_SET};
        for (size_t step = 0; step < COUNT_OF(ops) * KEYS; step++) {
            char key[8];
            (void)snprintf(key, sizeof key, "b%zu", step % KEYS);
            assert_int_equal(run(store, ops[step / KEYS], key, 0, NOW_MS).status, STATUS_OK);
        }
        assert_int_equal(store_count_items(store, 'b' % VNODES), KEYS);
        store_destroy(store);
    }
}

/* As when the items of a memory file have all expired. Compaction then moves the tables. */
static void test_expected_items_need_not_come(void **state) {
    (void)state;
    enum { MANY_VNODES = 512, EXPECTED = 64, KEYS = 60000 };
    struct store *store = store_create(
        &(struct store_config){
            .memory_bytes = 2 << 20, .max_value_bytes = 1000, .vnodes = MANY_VNODES, .threads = 1},
        NOW_MS);
    for (uint32_t vnode = 0; vnode < MANY_VNODES; vnode++)
        store_expect_items(store, vnode, EXPECTED);
    static const char value[1000];
    for (uint32_t i = 0; i < KEYS; i++) {
        const char *name = (const char *)&i;
        struct request request = {.key = {name, store_hash(store, name, sizeof i),
                                          i % (MANY_VNODES / 2) * 2, .size = sizeof i},
                                  .op = OP_SET,
                                  .value = value,
                                  .value_size = i < KEYS / 2 ? 10 : sizeof value};
        struct result result;
        store_write(store, &request, NOW_MS, &result, NULL);
        assert_int_equal(result.status, STATUS_OK);
        store_maintain(store, 0, NOW_MS);
    }
    store_destroy(store);
}

/* Every later release must load these bytes. */
static void test_format_1_is_read(void **state) {
    (void)state;
    static const char file[] =
        "\x89\x57\x52\x49\x54\x45\x4d\x0a\x01\x00\x00\x00"
        "\x01\x0b\x00\x00\x00\x54\x29\xdf\x62\xc4\x71\x1c\x20"
        "\x83\x00\x02\x01\xce\x00\x0f\x42\x40\x02\x02"
        "\x02\x05\x00\x00\x00\x2b\xac\xc6\x24\x80\xb5\xa6\xdc"
        "\x81\x01\xcd\x02\xbd"
        "\x03\x17\x00\x00\x00\xf0\x31\xe9\x01\x0c\x05\x5c\x00"
        "\xce\x00\x0f\x42\x40\xc4\x01\x62\x00\xcd\x27\x10\xcd\x02\xbc\x00\xc4\x05\x76\x61\x6c\x75"
        "\x65"
        "\x63\x01\x00\x00\x00\x86\x33\xca\x70\x5b\xb4\x90\x8b"
        "\x3f"
        "\x02\x09\x00\x00\x00\x2b\x73\x17\x4e\xfb\xad\x57\xbc"
        "\x83\x00\x01\x01\x02\x02\xcd\x4e\x20"
        "\x03\x13\x00\x00\x00\x48\x13\x4a\x23\xb6\x0a\xd6\xc2"
        "\xce\x00\x0f\x42\x40\xc4\x01\x61\x00\x00\x01\x10\xc4\x05\x76\x61\x6c\x75\x65"
        "\x04\x00\x00\x00\x00\xd4\xfe\xfd\x6e\x8c\x22\x16\x82";
    struct loaded loaded = load(file, sizeof file - 1, 1000, NULL);
    assert_true(loaded.ok && has(loaded.store, "a", NOW_MS));
    struct result result = run(loaded.store, OP_GET, "b", 0, NOW_MS);
    assert_int_equal(result.token, 700);
    assert_int_equal(result.ttl_s, 9);
    assert_int_equal(result.value.size, 5);
    store_destroy(loaded.store);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_time_down_counts_against_lifetimes_and_flushes),
        cmocka_unit_test(test_every_cut_and_every_changed_byte_is_noticed),
        cmocka_unit_test(test_a_host_chooses_files_and_vnodes),
        cmocka_unit_test(test_the_expected_number_of_items_is_only_advice),
        cmocka_unit_test(test_expected_items_need_not_come),
        cmocka_unit_test(test_format_1_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
