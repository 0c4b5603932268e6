/* Going on with a disk tier after a restart; store.h gives the order of the calls. */
#include "store/disk/saved_disk.h"
#include "store/shard.h"

bool store_flush_disk(struct store *store) {
    return !store->disk || disk_flush(store->disk);
}

void store_describe_disk(const struct store *store, uint64_t now_ms, struct buffer *out) {
    if (store->disk && store->disk->records)
        saved_disk_put(store->disk, store_time(store, now_ms), out);
}

/* Stubs have hashes, so the index must have the seed that made them. */
const char *store_resume_disk(struct store *store, struct value description, uint64_t label,
                              uint64_t elapsed_ms) {
    if (!store->disk) return "there is no ext_path";
    const char *objection =
        saved_disk_read(store->disk, description.data, description.size, label, elapsed_ms);
    if (!objection) store->index.seed = store->disk->seed;
    return objection;
}

void store_end_resuming(struct store *store) {
    if (!store->disk) return;
    pthread_mutex_lock(&store->disk->mutex);
    store->disk->is_resuming = false;
    pthread_mutex_unlock(&store->disk->mutex);
}

uint64_t store_disk_label(const struct store *store) {
    return saved_disk_label(store->index.seed);
}
