/* Frames on a data link, among client requests, ring changes, timers and broken connections.
 *
 * The input is which of two nodes to be, and a script for it. The seeds are recordings of two real
 * workers, in which each frame that one sent is a step of the other. */
#include "replication/dataplane.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/script.h"

enum { VNODES = 4, VALUE_BYTES = 40000, BATCH = 4, START_MS = 1000 };

enum { STEP_FRAME, STEP_BYTES, STEP_CLIENT, STEP_WAIT, STEP_RING, STEP_BREAK, STEP_COUNT };

struct node {
    uint16_t index;
    struct store *store;
    struct dataplane *dataplane;
    struct dataplane_worker *data_worker;
    struct link *link;
    struct batch *batch;
    bool running, resumed;
    bool is_for_gateway; /* its link is */
    uint32_t serial;
    uint64_t now_ms;
    struct buffer sent;
};

static const char value[VALUE_BYTES] = "12345678";

static void wake(void *context) {
    (void)context;
}

static void *dial(void *context, struct link *link, const struct address *to,
                  const struct link_identity *identity) {
    (void)to, (void)identity;
    return ((struct node *)context)->link = link;
}

static void send_later(void *context, void *connection) {
    (void)context, (void)connection;
}

static void hang_up(void *context, void *connection) {
    (void)connection;
    ((struct node *)context)->link = NULL;
}

static bool answer(void *context, uint32_t index, const struct request *request,
                   const struct result *result) {
    (void)context, (void)index;
    CHECK(result->status < STATUS_NEEDS_WRITE);
    bool is_printed = result->status == STATUS_OK && request_wants_bytes(request, result->token);
    if (is_printed || (result->marks & RESULT_BYTES)) {
        char *copy = must_realloc(NULL, result->value.size + 1, 1);
        value_copy(result->value, copy);
        free(copy);
    }
    return true;
}

static void resume(void *context) {
    ((struct node *)context)->resumed = true;
}

/* Each vnode starts with one copy. Then: the other fills, is in sync, and becomes the primary. */
static struct placement placement_at(uint32_t stage, uint16_t first) {
    struct ring_copy old = {1, first, true};
    struct ring_copy new = {2, !first, stage >= 3};
    if (stage >= 4) return (struct placement){.primary_term = 4, .count = 2, .copies = {new, old}};
    return (struct placement){.primary_term = 1, .count = stage >= 2 ? 2 : 1, .copies = {old, new}};
}

/* Each epoch is published twice: unsettled, and settled. */
static void publish_next_ring(struct node *node) {
    if (node->serial == 8) return;
    uint32_t serial = node->serial = MAX_OF(node->serial + 1, 2U);
    struct ring *ring = ring_create(VNODES, 2, serial % 2 == 0);

    ring->cluster_id = 7;
    ring->epoch = (serial + 1) / 2;
    ring->copies = 2;
    ring->max_value_bytes = VALUE_BYTES;
    ring->self = node->index;
    for (uint16_t i = 0; i < 2; i++)
        ring->members[i] = (struct ring_member){1 + i, 11 + i, {.port = 1}, 1, 0, 1, false, 0};
    for (uint16_t vnode = 0; vnode < (uint8_t)VNODES; vnode++) {
        ring->previous[vnode] = placement_at(ring->epoch - 1, vnode % 2);
        ring->current[vnode] = placement_at(ring->epoch, vnode % 2);
    }
    dataplane_publish_ring(node->dataplane, ring, 1000000);
    ring_drop(ring);
}

static void run_turns(struct node *node) {
    dataplane_publish_lease(node->dataplane, node->now_ms + 800);
    for (int turn = 0; turn < 4; turn++) {
        bool more = dataplane_worker_turn(node->data_worker, node->now_ms) <= node->now_ms;
        dataplane_worker_send(node->data_worker, UINT32_MAX);
        if (!node->resumed && !more) break;
        if (!node->resumed) continue;
        node->resumed = false;
        node->running = batch_run(node->batch, node->now_ms) != BATCH_DONE;
    }
    (void)dataplane_take_report(node->dataplane);
    if (node->index && !node->link)
        node->link = link_accept(node->data_worker, node,
                                 &(struct link_identity){7, 11, 12, 0, 0, node->is_for_gateway, 1},
                                 node->now_ms);
    struct iovec piece;
    while (node->link && outbox_peek(link_outbox(node->link), &piece, 1)) {
        buffer_append(&node->sent, piece.iov_base, piece.iov_len);
        outbox_consume(link_outbox(node->link), piece.iov_len);
    }
}

/* The bits of `setup` say which node, whether it never evicts, and whether a gateway dials it. */
static void start(struct node *node, uint8_t setup) {
    *node = (struct node){.index = setup & 1, .is_for_gateway = setup & 4, .now_ms = START_MS};
    node->store = store_create(&(struct store_config){.memory_bytes = 1 << 20,
                                                      .max_value_bytes = VALUE_BYTES,
                                                      .vnodes = VNODES,
                                                      .threads = 1,
                                                      .persistent_share = 50,
                                                      .persistent_ttl_s = 1000,
                                                      .refuse_when_full = setup & 2,
                                                      .first_token = 1},
                               START_MS);
    node->dataplane = dataplane_create(&(struct dataplane_config){.store = node->store,
                                                                  .memory_bytes = 1 << 20,
                                                                  .never_evicts = setup & 2,
                                                                  .count = 1,
                                                                  .vnodes = VNODES,
                                                                  .max_value_bytes = VALUE_BYTES,
                                                                  .request_timeout_ms = 3000,
                                                                  .clustered = true,
                                                                  .report_ready = wake},
                                       START_MS);
    node->data_worker = dataplane_attach(
        node->dataplane, 0,
        &(struct dataplane_worker_host){wake, dial, send_later, hang_up, NULL, node});
    static const struct batch_host host = {answer, resume};
    node->batch = dataplane_worker_open_batch(node->data_worker, &host, node);
    publish_next_ring(node);
    run_turns(node);
}

static void stop(struct node *node) {
    dataplane_destroy(node->dataplane);
    store_destroy(node->store);
    buffer_free(&node->sent);
}

/* Each byte is a request: its high half picks one of these, and its low half the key. */
static const struct request requests[16] = {
    {.op = OP_SET, .value = value, .value_size = 2},
    {.op = OP_GET, .options = REQUEST_VALUE},
    {.op = OP_INCR, .delta = 1},
    {.op = OP_APPEND, .value = value, .value_size = 1},
    {.op = OP_GET, .options = REQUEST_VALUE | REQUEST_TOUCH, .ttl_s = 100},
    {.op = OP_ADD, .value = value, .value_size = 8, .ttl_s = 2},
    {.op = OP_SET, .options = REQUEST_COMPARE, .token = 1, .value = value, .value_size = 1},
    {.op = OP_INSPECT},
    {.op = OP_DELETE, .options = REQUEST_INVALIDATE},
    {.op = OP_DELETE},
    {.op = OP_GET, .options = REQUEST_VIVIFY | REQUEST_CLAIM, .vivify_ttl_s = 5},
    {.op = OP_DELETE, .options = REQUEST_TOMBSTONE, .ttl_s = 1},
    {.op = OP_FLUSH, .ttl_s = 1},
    {.op = OP_FLUSH},
    {.op = OP_SET, .value = value, .value_size = 5000},
    {.op = OP_SET, .value = value, .value_size = VALUE_BYTES},
};

static void run_batch(struct node *node, struct step step) {
    if (node->running || !step.size) return;
    for (size_t i = 0; i < MIN_OF(step.size, (size_t)BATCH); i++) {
        struct request *request = batch_next(node->batch);
        *request = requests[step.data[i] >> 4];
        if (request->op != OP_FLUSH)
            request->key = (struct key){.data = &"abcdefghijklmnop"[step.data[i] & 15], .size = 1};
        batch_add(node->batch, request);
    }
    node->running = batch_run(node->batch, node->now_ms) != BATCH_DONE;
}

static void perform(struct node *node, struct step step) {
    uint8_t kind = step.kind % STEP_COUNT;
    if (kind <= STEP_BYTES && node->link) {
        uint32_t header = htole32((uint32_t)step.size);
        buffer_append(link_inbox(node->link), &header, kind == STEP_FRAME ? sizeof header : 0);
        buffer_append(link_inbox(node->link), step.data, step.size);
        (void)link_wants(node->link);
        link_receive(node->link, node->now_ms);
    } else if (kind == STEP_CLIENT) {
        run_batch(node, step);
    } else if (kind == STEP_WAIT) {
        node->now_ms += 10 * (uint64_t)step_byte(step, 0);
    } else if (kind == STEP_RING) {
        publish_next_ring(node);
    } else if (kind == STEP_BREAK && node->link) {
        link_closed(node->link, node->now_ms);
        node->link = NULL;
        buffer_clear(&node->sent);
    }
    run_turns(node);
}

struct recording {
    struct node nodes[2];
    struct buffer scripts[2];
};

static void record_step(struct recording *recording, int index, struct step step) {
    script_add(&recording->scripts[index], step);
    perform(&recording->nodes[index], step);
}

static void exchange_frames(struct recording *recording) {
    for (int round = 0; round < 16; round++) {
        struct buffer *sent = &recording->nodes[round % 2].sent;
        while (buffer_size(sent) && recording->nodes[!(round % 2)].link) {
            uint32_t size = 0;
            memcpy(&size, buffer_data(sent), sizeof size);
            struct step frame = {STEP_FRAME, (uint8_t *)buffer_data(sent) + sizeof size,
                                 le32toh(size)};
            record_step(recording, !(round % 2), frame);
            buffer_consume(sent, sizeof size + frame.size);
        }
    }
}

static void record_at_both(struct recording *recording, uint8_t kind, uint8_t argument) {
    uint8_t bytes[] = {argument, argument + 1, argument + 2};
    for (int index = 0; index < 2; index++)
        record_step(recording, index, (struct step){kind, bytes, sizeof bytes});
    exchange_frames(recording);
}

/* Sets a few keys, goes through some of the rings, and tries one kind of request. */
static void record(int rings, uint8_t request, bool with_break) {
    struct recording recording = {0};
    for (uint8_t index = 0; index < 2; index++) {
        buffer_append(&recording.scripts[index], &index, 1);
        start(&recording.nodes[index], index);
    }
    exchange_frames(&recording);
    record_at_both(&recording, STEP_CLIENT, 0);
    while (rings--) {
        record_at_both(&recording, STEP_RING, 0);
        record_at_both(&recording, STEP_WAIT, 2);
    }
    if (with_break) record_at_both(&recording, STEP_BREAK, 0);
    record_at_both(&recording, STEP_CLIENT, request);
    for (int waits = 0; recording.nodes[0].running || recording.nodes[1].running; waits++) {
        CHECK(waits < 20);
        record_at_both(&recording, STEP_WAIT, 5);
    }
    for (int index = 0; index < 2; index++) {
        fuzzer_add_seed(buffer_data(&recording.scripts[index]),
                        buffer_size(&recording.scripts[index]));
        buffer_free(&recording.scripts[index]);
        stop(&recording.nodes[index]);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    for (size_t request = 0; request < COUNT_OF(requests) - 1; request++)
        for (int rings = 0; rings <= 6; rings += 2)
            record(rings, (uint8_t)(request << 4), request % 4 == 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size) return 0;
    struct node node;
    start(&node, data[0]);
    struct wire_reader script = wire_read(data + 1, size - 1);
    for (struct step step; script_next(&script, &step);) perform(&node, step);
    stop(&node);
    return 0;
}
