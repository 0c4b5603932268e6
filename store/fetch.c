#include "store/fetch.h"

struct disk_load {
    struct load load;
    struct disk_read *reads[];
};

_Static_assert(offsetof(struct disk_load, load) == 0, "load_drop frees it");

static void release_reads(struct load *load) {
    for (uint32_t i = 0; i < load->read_count; i++) disk_read_drop(load->reads[i]);
}

static struct disk_read *find_read(const struct load *load, uint64_t address) {
    for (uint32_t i = 0; load && i < load->read_count; i++)
        if (disk_read_is_of(load->reads[i], address)) return load->reads[i];
    return NULL;
}

/* Whether the stub's read, which may be NULL, is all that there will be. */
static bool is_settled(const struct shard *shard, uint64_t address, const struct disk_read *read,
                       struct fetch_terms terms) {
    const struct disk *disk = shard->store->disk;
    if (read && disk_read_has_ended(read)) return true;
    if (terms.patience_ms) return disk_has_hung_at(disk, address, terms.patience_ms, shard->now_ms);
    return read || disk_hangs_at(disk, address);
}

struct load *fetch_park(struct shard *shard, const struct item *const *stubs, uint32_t count,
                        const struct load *ready, struct fetch_terms terms) {
    struct disk *disk = shard->store->disk;
    bool must_wait = false;
    for (uint32_t i = 0; i < count && !must_wait; i++) {
        uint64_t address = stub_address(disk, stubs[i]);
        must_wait = !is_settled(shard, address, find_read(ready, address), terms);
    }
    if (!must_wait) return NULL;

    struct disk_load *self = must_realloc(NULL, 1, sizeof *self + count * sizeof(void *));
    self->load = (struct load){.reads = self->reads, .release = release_reads};
    for (uint32_t i = 0; i < count; i++) {
        uint64_t address = stub_address(disk, stubs[i]);
        struct disk_read *read = find_read(ready, address);
        if (read)
            blob_hold(&read->blob);
        else if (!is_settled(shard, address, NULL, terms))
            read = disk_read_create(disk, address, stub_size_code(stubs[i]), terms.needs_values);
        else
            continue;
        self->reads[self->load.read_count++] = read;
        self->load.bytes += read->io.size;
    }
    return &self->load;
}

enum fetch_outcome fetch_find(struct shard *shard, const struct item *stub,
                              const struct load *ready, const struct disk_read **read) {
    struct disk *disk = shard->store->disk;
    *read = find_read(ready, stub_address(disk, stub));
    enum read_state state = *read ? (*read)->state : READ_FAILED;
    if (LIKELY(state == READ_GOOD)) return FETCH_GOOD;
    disk_count(disk, state == READ_BAD ? DISK_BAD_RECORDS : DISK_UNREADABLE, 1);
    return state == READ_BAD ? FETCH_BAD : FETCH_UNREADABLE;
}
