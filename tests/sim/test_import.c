/* An import never brings back a key that clients have changed since it began. */
#include "replication/core/import_request.h"
#include "tests/sim/one_key.h"

enum { WRITTEN_KEY = KEY + 1, OTHER_KEY = KEY + 2 };

static const struct request old_item = {.op = OP_ADD, .options = REQUEST_IMPORT, .value_size = 3};

/* A request that changes no item, which the history therefore need not know of. */
struct errand {
    struct worker *worker;
    struct request request;
    struct batch *batch;
    uint8_t status;
    bool is_done;
};

static bool take_answer(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)index, (void)request;
    ((struct errand *)context)->status = result->status;
    return true;
}

static void go_on(void *context) {
    struct errand *errand = context;
    uint64_t now_ms = process_now_ms(errand->worker->thread.process);
    errand->is_done = batch_run(errand->batch, now_ms) == BATCH_DONE;
    if (errand->is_done) batch_close(errand->batch);
}

static void start(void *subject) {
    static const struct batch_host host = {take_answer, go_on};
    struct errand *errand = subject;
    if (!thread_enter(&errand->worker->thread, start, errand)) return;
    errand->batch = dataplane_worker_open_batch(errand->worker->data_worker, &host, errand);
    struct request *request = batch_next(errand->batch);
    *request = errand->request;
    batch_add(errand->batch, request);
    go_on(errand);
    thread_wake(&errand->worker->thread);
}

static enum status run_errand(struct world *world, struct request request) {
    struct errand errand = {.worker = cluster_any(world)->process->workers, .request = request};
    world_post(world, world->now_ns, start, &errand);
    SCENE_CATCH(world, errand.is_done, SECONDS(10));
    return errand.status;
}

static enum status take_step(struct world *world, enum import_step step) {
    return run_errand(world,
                      (struct request){.op = OP_FLUSH, .options = REQUEST_IMPORT, .flags = step});
}

static void expect_refusal(struct world *world, uint32_t key, enum status status) {
    struct request request = {.op = OP_ADD, .options = REQUEST_IMPORT};
    const struct call *call = pipeline_add(pipeline_open(cluster_any(world), 1), key, request);
    assert_int_equal(run_errand(world, call->request), status);
}

static struct world *begin_import(uint64_t seed, uint32_t copies) {
    struct world *world = scene_found(seed, 4, copies);
    world->service = SERVICE_NONE;
    expect_refusal(world, KEY, STATUS_MISS);
    assert_int_equal(take_step(world, IMPORT_START), STATUS_OK);
    assert_int_equal(take_step(world, IMPORT_ASK), STATUS_OK);
    assert_int_equal(take_step(world, IMPORT_ANNOUNCE), STATUS_OK);
    return world;
}

/* Neither key has an item afterwards. */
static void change_keys(struct world *world) {
    struct node *via = scene_stranger_to(world, KEY);
    assert_int_equal(scene_call(via, KEY, (struct request){.op = OP_DELETE})->status, STATUS_MISS);
    scene_set(via, WRITTEN_KEY, 10, TTL_FOREVER);
    for (uint32_t i = 0; cluster_holder(via, WRITTEN_KEY, i); i++)
        scene_evict(cluster_holder(via, WRITTEN_KEY, i), WRITTEN_KEY);
}

static void expect_whole_notes(struct world *world) {
    assert_int_equal(take_step(world, IMPORT_ASK), STATUS_EXISTS);
    expect_refusal(world, KEY, STATUS_EXISTS);
    expect_refusal(world, WRITTEN_KEY, STATUS_EXISTS);
    assert_int_equal(scene_call(cluster_any(world), OTHER_KEY, old_item)->status, STATUS_OK);
}

static void crash_and_heal(struct node *node) {
    process_end(node, END_KILLED);
    scene_heal(node->world);
    process_start(node);
    scene_heal(node->world);
    node->world->service = SERVICE_NONE;
}

TEST(notes_outlive_every_copy_that_took_them) {
    for (uint32_t copies = 2; copies <= 3; copies++) {
        struct world *world = begin_import(copies, copies);
        change_keys(world);
        for (uint32_t i = 0; i < 4; i++) crash_and_heal(&world->nodes[i]);
        expect_whole_notes(world);
        assert_int_equal(take_step(world, IMPORT_END), STATUS_OK);
        assert_int_equal(take_step(world, IMPORT_ASK), STATUS_OK);
        expect_refusal(world, KEY, STATUS_MISS);
    }
}

TEST(a_backup_has_a_note_once_its_write_is_acknowledged) {
    struct world *world = begin_import(4, 2);
    change_keys(world);
    crash_and_heal(holder(world, 0));
    expect_whole_notes(world);
}

TEST(a_copy_that_catches_up_gets_the_notes_that_it_missed) {
    struct world *world = begin_import(5, 2);
    fault_pause(holder(world, 1), SECONDS(8));
    world_run(world, SECONDS(6));
    change_keys(world);
    scene_heal(world);
    world->service = SERVICE_NONE;
    crash_and_heal(holder(world, 0));
    expect_whole_notes(world);
}

TEST(lost_notes_are_not_started_again) {
    struct world *world = begin_import(6, 1);
    change_keys(world);
    crash_and_heal(holder(world, 0));
    assert_int_equal(take_step(world, IMPORT_ASK), STATUS_EXISTS);
    assert_int_equal(take_step(world, IMPORT_ANNOUNCE), STATUS_OK);
    expect_refusal(world, KEY, STATUS_MISS);
}

TEST(a_flush_outdates_every_old_item) {
    struct world *world = begin_import(7, 2);
    assert_int_equal(scene_call(world->nodes, 0, (struct request){.op = OP_FLUSH})->status,
                     STATUS_OK);
    expect_refusal(world, KEY, STATUS_MISS);
    crash_and_heal(holder(world, 0));
    expect_refusal(world, KEY, STATUS_MISS);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(notes_outlive_every_copy_that_took_them),
        SCENE(a_backup_has_a_note_once_its_write_is_acknowledged),
        SCENE(a_copy_that_catches_up_gets_the_notes_that_it_missed),
        SCENE(lost_notes_are_not_started_again),
        SCENE(a_flush_outdates_every_old_item),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
