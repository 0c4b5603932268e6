/* The bodies on a ring link: a gateway's question, a node's answer, and the ring in that. */
#include "node/peer/ring_messages.h"
#include "ring/placement/ring_codec.h"
#include "tests/fuzz/fuzzer.h"

static void add_seed(struct buffer *seed) {
    fuzzer_add_seed(buffer_data(seed), buffer_size(seed));
    buffer_free(seed);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    struct ring *ring = ring_create(4, 3, true);
    ring->cluster_id = ring->cluster_uuid = ring->epoch = ring->copies = 2;
    ring->max_value_bytes = 1 << 20;
    for (uint16_t i = 0; i < 3; i++) {
        ring->members[i] =
            (struct ring_member){.node_id = 1,
                                 .boot_id = 2,
                                 .up_since = 1,
                                 .workers = 4,
                                 .address = address_from_ipv4((uint8_t[]){10, 0, 0, 1}, 80)};
        ring->current[i] = (struct placement){
            .count = 2, .copies = {{.member = i, .in_sync = true}, {.member = i ? 0 : 1}}};
    }
    struct buffer bytes = {0};
    struct buffer seed = {0};
    ring_put(&bytes, ring);
    ring_drop(ring);
    ring_answer_put(
        &seed, &(struct ring_answer){true, true, "node", buffer_data(&bytes), buffer_size(&bytes)});
    add_seed(&seed);
    add_seed(&bytes);
    ring_question_put(&seed, &(struct gateway_traffic){1, 2, 3});
    add_seed(&seed);
    return 0;
}

/* A ring that is accepted names only its own members, and can be written and read again. */
static void check_ring(const void *data, size_t size) {
    struct ring *ring = ring_decode(data, size);
    if (!ring) return;
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++)
        for (uint32_t i = 0; i < ring->current[vnode].count; i++)
            CHECK(ring->current[vnode].copies[i].member < ring->member_count);
    struct buffer bytes = {0};
    ring_put(&bytes, ring);
    struct ring *again = ring_decode(buffer_data(&bytes), buffer_size(&bytes));
    CHECK(again && again->epoch == ring->epoch && again->vnodes == ring->vnodes);
    ring_drop(again);
    ring_drop(ring);
    buffer_free(&bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct gateway_traffic traffic;
    struct ring_answer answer;
    (void)ring_question_decode(data, size, &traffic);
    if (ring_answer_decode(data, size, &answer)) check_ring(answer.ring, answer.ring_size);
    check_ring(data, size);
    return 0;
}
