/* What a node and the command-line tool read from each other, and an import from an old server. */
#include "node/import/old_reply.h"
#include "node/items/item_format.h"
#include "node/transfer/copy_map.h"
#include "node/transfer/samples.h"
#include "node/transfer/transfer_message.h"
#include "tests/fuzz/fuzzer.h"

static void add_seed(struct buffer *bytes) {
    fuzzer_add_seed(buffer_data(bytes), buffer_size(bytes));
    buffer_free(bytes);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const char *const lines[] = {"key=a%3Ab exp=-1 la=5", "VA 3 f7 t-1 X W", "EN"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) fuzzer_add_seed(lines[i], strlen(lines[i]));

    struct buffer items = {0};
    struct buffer bytes = {0};
    item_put(&items, &(struct record){.key = {.data = "k", .size = 1}, .value = {"v", NULL, 1}});
    transfer_request_put(
        &bytes, &(struct transfer_request){.kind = TRANSFER_ADD, .items = buffer_value(&items)});
    add_seed(&bytes);
    transfer_reply_put(&bytes,
                       &(struct transfer_reply){.bytes = buffer_value(&items), .fates = {1}});
    add_seed(&bytes);
    buffer_free(&items);

    struct ring *ring = ring_create(RING_VNODES, 2, true);
    ring->current[0] = (struct placement){1, 2, {{1, 0, true}, {2, 1, false}}};
    copy_map_put(&bytes, ring);
    add_seed(&bytes);
    ring_drop(ring);
    return 0;
}

static void read_items(struct value bytes) {
    struct wire_reader reader = wire_read(bytes.data, bytes.size);
    struct buffer copy = {0};
    for (struct record item; item_read(&reader, &item);) item_put(&copy, &item);
    CHECK(buffer_size(&copy) <= bytes.size);
    buffer_free(&copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct transfer_request request;
    if (transfer_request_decode(data, size, &request)) read_items(request.items);
    struct transfer_reply reply;
    if (transfer_reply_decode(data, size, &reply)) read_items(reply.bytes);

    struct ring *ring = copy_map_decode(data, size);
    if (ring) copy_map_has_lasted(ring, ring, 0), copy_map_is_whole(ring);
    ring_drop(ring);

    struct wire_reader samples = wire_read(data, size);
    for (struct key_sample sample; sample_read(&samples, &sample);) CHECK(sample.key.size < size);

    struct old_key key;
    if (old_reply_read_key((const char *)data, size, &key)) CHECK(key.size && key.size <= size);
    struct old_item item;
    if (old_reply_read_item((const char *)data, size, &item)) CHECK(item.ttl_s >= -1);
    return 0;
}
