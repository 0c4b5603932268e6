/* The data plane's part of a memory file. The first byte is the size of the node's state, and a
 * vnode's state follows that. Whatever loads must survive a ring that resumes it. */
#include "replication/dataplane.h"
#include "replication/saved_state.h"
#include "tests/fuzz/fuzzer.h"

enum { NODE_ID = 1, NOW_MS = 1000 };

static void wake(void *context) {
    (void)context;
}

static void follow_ring(struct dataplane *dataplane, struct dataplane_worker *worker) {
    struct ring *ring = ring_create(1, 2, true);
    ring->cluster_id = 3;
    ring->epoch = 9;
    ring->self = 0;
    ring->max_value_bytes = 1024;
    ring->members[0] = (struct ring_member){NODE_ID, 12, .up_since = 9, .workers = 1, true};
    ring->current[0] = (struct placement){5, 1, {{5, 0, true}}};
    ring->away[0] = (struct away_copies){1, {{2, 1, true, 0}}};
    dataplane_publish_ring(dataplane, ring, 1);
    ring_drop(ring);
    dataplane_worker_turn(worker, NOW_MS);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const char seed[] = "\x09\x84\0\1\1\x0b\2\3\3\4"
                               "\x85\0\5\4\1\6\xc4\2\1k\7\xc4\3\2ab\x08\x91\x84\0\1\1\2\2\4\3\1";
    fuzzer_add_seed(seed, sizeof seed - 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size || data[0] >= size) return 0;
    struct store_config store_config = {
        .memory_bytes = STORE_MIN_BYTES, .max_value_bytes = 1024, .vnodes = 1, .threads = 1};
    struct dataplane_config config = {.store = store_create(&store_config, NOW_MS),
                                      .memory_bytes = STORE_MIN_BYTES,
                                      .count = 1,
                                      .vnodes = 1,
                                      .max_value_bytes = 1024,
                                      .clustered = true};
    struct dataplane *dataplane = dataplane_create(&config, NOW_MS);
    struct dataplane_worker *worker =
        dataplane_attach(dataplane, 0, &(struct dataplane_worker_host){.wake = wake});
    bool is_whole = !saved_state_get_node(dataplane, NODE_ID, data + 1, data[0]) &&
                    saved_state_get_vnode(dataplane, 0, data + 1 + data[0], size - 1 - data[0]);
    saved_state_end_load(dataplane, is_whole, NOW_MS);
    follow_ring(dataplane, worker);
    struct buffer state = {0};
    CHECK(saved_state_put_vnode(dataplane, 0, &state));
    buffer_free(&state);
    dataplane_destroy(dataplane);
    store_destroy(config.store);
    return 0;
}
