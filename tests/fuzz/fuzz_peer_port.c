/* A TCP connection to the peer port: a hello, and then frames with questions and answers in them.
 */
#include "node/peer/admin_request.h"
#include "node/peer/control_frame.h"
#include "node/peer/hello.h"
#include "node/stats/stats.h"
#include "tests/fuzz/fuzzer.h"

static void put_frame(struct buffer *out, uint8_t type, struct buffer *body) {
    control_frame_put(out, &(struct control_frame){type, 1, buffer_data(body), buffer_size(body)});
    buffer_free(body);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    struct buffer seed = {0};
    struct buffer body = {0};
    hello_put(&seed, &(struct peer_hello){{LINK_DATA, {1, 2, 3, 4, 5, true, 2}}, HELLO_NEEDS_KEY});
    admin_request_put(&body, &(struct admin_request){
                                 ADMIN_COMMAND, "key", 3, {ADMIN_REMOVE, "node", 5}, "body", 4});
    put_frame(&seed, FRAME_QUESTION, &body);
    stats_put(&body, &(struct stats){{1, 2, 3}});
    put_frame(&seed, FRAME_ANSWER, &body);
    fuzzer_add_seed(buffer_data(&seed), buffer_size(&seed));
    buffer_free(&seed);
    return 0;
}

/* Whatever is accepted must mean the same when it is written and read again. */
static void check_body(const struct control_frame *frame) {
    struct buffer again = {0};
    struct admin_request requests[2];
    if (admin_request_decode(frame->body, frame->size, &requests[0])) {
        admin_request_put(&again, &requests[0]);
        CHECK(admin_request_decode(buffer_data(&again), buffer_size(&again), &requests[1]));
        CHECK(requests[0].kind == requests[1].kind && requests[0].key_size == requests[1].key_size);
        CHECK(strcmp(requests[0].command.node, requests[1].command.node) == 0);
    }
    buffer_clear(&again);
    struct stats stats[2];
    if (stats_get(frame->body, frame->size, &stats[0])) {
        stats_put(&again, &stats[0]);
        CHECK(stats_get(buffer_data(&again), buffer_size(&again), &stats[1]));
        CHECK(memcmp(&stats[0], &stats[1], sizeof *stats) == 0);
    }
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *bytes = (const char *)data;
    struct peer_hello hello;
    size_t used = 0;
    enum hello_status status = HELLO_PARTIAL;
    while ((status = hello_read(bytes, used, &hello)) == HELLO_PARTIAL) {
        size_t wanted = hello_wants(bytes, used);
        CHECK(wanted && wanted <= HELLO_BYTES);
        if ((used += wanted) > size) return 0;
    }
    if (status != HELLO_WHOLE) return 0;
    struct buffer in = {0};
    buffer_append(&in, bytes + used, size - used);
    for (struct control_frame frame; control_frame_take(&in, &frame) == CONTROL_FRAME_TAKEN;)
        check_body(&frame);
    buffer_free(&in);
    return 0;
}
