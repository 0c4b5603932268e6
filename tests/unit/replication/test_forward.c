/* What a node does with replies that no sound peer would send. */
#include "replication/dispatch/forward.h"
#include "replication/dispatch/request_link.h"
#include "tests/unit/unit.h"

TEST(a_reply_that_does_not_fit_its_request_is_refused) {
    static struct worker_core core = {.credit_bytes = CREDIT_BYTES, .group = 1};
    core.config = &(struct dataplane_config){.count = 2};
    struct link_queue unsent = STAILQ_HEAD_INITIALIZER(unsent);
    struct request_link whole = {
        .copies.link = {.core = &core, .out.current_group = &core.group, .unsent_links = &unsent}};
    struct link *link = &whole.copies.link;
    struct job job = {.request = {.key = {.data = "k", .size = 1},
                                  .op = OP_GET,
                                  .options = REQUEST_VALUE | REQUEST_TOUCH},
                      .origin = 1};
    forward_write(link, &job);
    const struct peer_reply unfit[] = {{.result.value.size = 5},
                                       {.result.status = STATUS_NEEDS_WRITE},
                                       {.id = 1, .result.status = STATUS_MISS}};
    for (size_t i = 0; i < COUNT_OF(unfit); i++) {
        forward_take_tail_reply(link, &unfit[i]);
        assert_false(forward_take_reply(link, &unfit[i]));
        assert_false(job.returning);
    }
    assert_true(forward_take_reply(link, &(struct peer_reply){.result.status = STATUS_MISS}));
    assert_true(job.returning);
    request_link_free(&whole);
    outbox_free(&link->out.outbox);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_that_does_not_fit_its_request_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
