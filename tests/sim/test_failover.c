/* The traps of a primary or a link failing with writes under way. */
#include "tests/sim/one_key.h"

static void await_a_good_write(struct node *via) {
    SCENE_AWAIT(via->world, scene_call(via, KEY, small_set)->status == STATUS_OK, SECONDS(10));
}

/* Starts a write that reaches every copy but `missed`, and returns its value's id. */
static uint32_t write_past(struct world *world, struct node *missed, uint64_t cut_ns) {
    struct node *primary = holder(world, 0);
    uint32_t old = scene_set(primary, KEY, 10, TTL_FOREVER);
    world->service = SERVICE_DATA;
    fault_cut_one_way(primary, missed, cut_ns);
    const struct call *call = scene_send(primary, KEY, small_set);
    world_run(world, MS(20));
    assert_int_equal(call->answered_ns, NEVER);
    assert_int_equal(cluster_peek(missed, KEY).flags, old);
    return call->request.flags;
}

TEST(backups_agree_after_their_primary_dies_having_reached_only_one) {
    for (uint32_t missed = 1; missed <= 2; missed++) {
        struct world *world = scene_found(missed, 3, 3);
        struct node *reached = holder(world, 3 - missed);
        uint32_t value = write_past(world, holder(world, missed), SECONDS(10));
        assert_int_equal(cluster_peek(reached, KEY).flags, value);
        process_end(holder(world, 0), END_POWER_CUT);
        scene_heal(world);
        assert_int_equal(cluster_peek(holder(world, 0), KEY).flags,
                         cluster_peek(holder(world, 1), KEY).flags);
    }
}

TEST(a_backup_gets_what_a_broken_stream_dropped) {
    struct world *world = scene_found(3, 3, 2);
    struct node *backup = holder(world, 1);
    uint32_t value = write_past(world, backup, MS(100));
    fault_reset_links(backup, 100);
    SCENE_AWAIT(world, cluster_peek(backup, KEY).flags == value, SECONDS(2));
    scene_heal(world);
}

TEST(a_record_that_arrives_after_its_primary_was_replaced_is_refused) {
    struct world *world = scene_found(4, 3, 3);
    struct node *old = holder(world, 0);
    struct node *backup = holder(world, 1);
    scene_set(old, KEY, 10, TTL_FOREVER);
    world->service = SERVICE_DATA;
    fault_isolate(old, MS(4500));
    scene_send(old, KEY, small_set);
    await_a_good_write(backup);
    uint32_t value = scene_set(backup, KEY, 10, TTL_FOREVER);
    while (world->now_ns < world->faults_end_ns + SECONDS(1)) {
        assert_int_equal(scene_get(backup, KEY), value);
        world_run(world, MS(10));
    }
    scene_heal(world);
}

TEST(a_copy_that_is_cut_off_stops_serving_before_the_others_move_on) {
    for (uint32_t copy = 0; copy < 2; copy++) {
        struct world *world = scene_found(5 + copy, 3, 2);
        struct node *lonely = holder(world, copy);
        uint32_t old = scene_set(lonely, KEY, 10, TTL_FOREVER);
        world->service = SERVICE_READS;
        fault_isolate(lonely, SECONDS(10));
        assert_int_equal(scene_get(lonely, KEY), old);
        await_a_good_write(scene_other_than(lonely));
        assert_int_equal(scene_get(lonely, KEY), 0);
        assert_int_equal(scene_call(lonely, KEY + 1, small_set)->status, STATUS_UNAVAILABLE);
        scene_heal(world);
        assert_true(scene_get(lonely, KEY) > old);
    }
}

TEST(a_forwarded_write_whose_answer_was_lost_is_not_sent_again) {
    struct world *world = scene_found(7, 3, 2);
    struct node *stranger = scene_stranger_to(world, KEY);
    struct request incr = {.op = OP_INCR, .delta = 1};
    scene_call(stranger, KEY, (struct request){.op = OP_SET, .value = "5", .value_size = 1});
    world->service = SERVICE_DATA;
    fault_cut_one_way(holder(world, 0), stranger, MS(30));
    fault_cut_one_way(holder(world, 1), stranger, MS(30));
    const struct call *lost = scene_send(stranger, KEY, incr);
    world_run(world, MS(20));
    fault_reset_links(stranger, 100);
    scene_heal(world);
    assert_int_equal(lost->result.status, STATUS_UNAVAILABLE);
    assert_int_equal(scene_call(stranger, KEY, incr)->number, 7);
}

TEST(a_new_primary_issues_no_token_that_the_old_one_may_have) {
    struct world *world = scene_found(8, 3, 2);
    struct node *primary = holder(world, 0);
    struct node *backup = holder(world, 1);
    write_past(world, backup, SECONDS(10));
    for (int i = 0; i < 300; i++) scene_send(primary, KEY, small_set);
    world_run(world, MS(20));
    uint64_t unseen = cluster_peek(primary, KEY).token;
    assert_true(unseen > cluster_peek(backup, KEY).token);
    process_end(primary, END_POWER_CUT);
    scene_heal(world);
    assert_true(scene_call(backup, KEY, small_set)->token > unseen);
}

TEST(a_vnode_that_starts_again_empty_issues_later_tokens) {
    struct world *world = scene_found(9, 3, 1);
    struct node *stranger = scene_stranger_to(world, KEY);
    uint64_t token = scene_call(stranger, KEY, small_set)->token;
    world->service = SERVICE_NONE;
    process_end(holder(world, 0), END_KILLED);
    scene_heal(world);
    assert_int_equal(scene_get(stranger, KEY), 0);
    assert_true(scene_call(stranger, KEY, small_set)->token > token);
}

/* The node with the slow wall clock once held the vnode, and so knows where its tokens stood. */
TEST(a_node_that_gets_a_lost_vnode_back_does_not_go_on_from_its_old_count) {
    struct world *world = scene_found(15, 3, 1);
    struct node *first = holder(world, 0);
    FOR_EACH_NODE (node, world)
        if (node->process) node->process->wall_start_us -= 3600000000U;
    assert_null(host_give_command(first, ADMIN_DRAIN, first, 0));
    SCENE_AWAIT(world, holder(world, 0) != first, SECONDS(5));
    uint64_t token = scene_call(first, KEY, small_set)->token;
    world->service = SERVICE_NONE;
    process_end(holder(world, 0), END_KILLED);
    scene_heal(world);
    struct node *last = holder(world, 0);
    assert_null(host_give_command(first, ADMIN_UNDRAIN, first, 0));
    SCENE_AWAIT(world, scene_status_of(first, first).state == NODE_UP, SECONDS(5));
    assert_null(host_give_command(first, ADMIN_DRAIN, last, 0));
    SCENE_AWAIT(world, holder(world, 0) == first, SECONDS(5));
    assert_int_not_equal(scene_call(first, KEY, small_set)->token, token);
}

TEST(writes_resume_when_two_live_copies_cannot_reach_each_other) {
    struct world *world = scene_found(10, 5, 2);
    struct node *stranger = scene_stranger_to(world, KEY);
    scene_set_all(stranger);
    world->service = SERVICE_DATA;
    fault_cut(holder(world, 0), holder(world, 1), SECONDS(30));
    await_a_good_write(stranger);
    scene_heal(world);
    assert_int_equal(scene_count_hits(stranger), world->config.keys);
}

TEST(writes_resume_when_a_copy_is_wedged_while_its_gossip_goes_on) {
    for (uint32_t copy = 0; copy < 2; copy++) {
        struct world *world = scene_found(11 + copy, 3, 2);
        struct node *stranger = scene_stranger_to(world, KEY);
        scene_set_all(stranger);
        world->service = SERVICE_DATA;
        fault_wedge_workers(holder(world, copy), SECONDS(30));
        await_a_good_write(stranger);
        scene_heal(world);
        assert_int_equal(scene_count_hits(stranger), world->config.keys);
    }
}

TEST(a_wedged_last_copy_is_kept) {
    struct world *world = scene_found(13, 3, 1);
    struct node *stranger = scene_stranger_to(world, KEY);
    scene_set_all(stranger);
    world->service = SERVICE_DATA;
    fault_wedge_workers(holder(world, 0), SECONDS(20));
    for (int i = 0; i < 3; i++)
        assert_int_equal(scene_call(stranger, KEY, small_set)->status, STATUS_UNAVAILABLE);
    scene_heal(world);
    assert_int_equal(scene_count_hits(stranger), world->config.keys);
}

TEST(a_read_whose_copy_is_silent_tries_another) {
    for (uint32_t copy = 0; copy < 2; copy++) {
        struct world *world = scene_found(14, 3, 2);
        struct node *stranger = scene_stranger_to(world, KEY);
        uint32_t value = scene_set(stranger, KEY, 10, TTL_FOREVER);
        fault_pause(holder(world, copy), MS(600));
        assert_int_equal(scene_get(stranger, KEY), value);
        assert_in_range(clients_take_stats(world->clients).longest_read_ns, 0, MS(250));
    }
}

/* Each link is idle until then, so only its missing clock readings show the silence. */
TEST(a_write_is_not_sent_to_a_primary_that_has_long_been_silent) {
    for (uint64_t seed = 20; seed < 25; seed++) {
        struct world *world = scene_found(seed, 3, 2);
        struct node *stranger = scene_stranger_to(world, KEY);
        world_run(world, MS(seed * 50));
        world->service = SERVICE_DATA;
        fault_pause(holder(world, 0), SECONDS(5));
        world_run(world, MS(700));
        scene_set(stranger, KEY, 10, TTL_FOREVER);
        scene_heal(world);
    }
}

static bool dataplane_have_epoch(const struct node *node, uint32_t epoch) {
    for (uint32_t i = 0; i < node->process->worker_count; i++)
        if (node->process->workers[i].epoch < epoch) return false;
    return true;
}

/* The primary's workers skip the ring that settles the removal. The next one deposes them. */
TEST(a_write_does_not_fail_for_a_copy_that_has_been_removed) {
    struct world *world = scene_found(16, 3, 3);
    struct node *leader = cluster_leader(world->nodes);
    struct node *primary = scene_other_than(leader);
    struct node *removed = scene_third(leader, primary);
    uint32_t key = scene_key_led_by(primary);
    uint32_t removal = scene_epoch(leader) + 1;
    fault_wedge_workers(removed, SECONDS(1));
    const struct call *write = scene_send(primary, key, small_set);
    SCENE_AWAIT(world, cluster_peek(leader, key).flags == write->request.flags, SECONDS(1));
    process_end(removed, END_KILLED);
    SCENE_CATCH(world, dataplane_have_epoch(primary, removal), SECONDS(2));
    assert_false(scene_has_settled(primary, removal));
    assert_ptr_equal(cluster_holder(primary, key, 0), primary);
    assert_null(host_give_command(leader, ADMIN_DRAIN, primary, 0));
    SCENE_REPEAT_UNTIL(world, scene_epoch(primary) > removal, SECONDS(2),
                       (fault_wedge_workers(primary, MS(10)), world_run(world, MS(5))));
    assert_ptr_equal(cluster_holder(primary, key, 0), leader);
    assert_int_equal(write->answered_ns, NEVER);
    pipeline_await(write->pipeline);
    assert_int_equal(write->result.status, STATUS_OK);
}

/* The scan brings the new copy a write that the backup lacks, and puts it on no list of dirty keys.
 */
TEST(a_fill_is_not_reported_while_a_backup_lacks_a_write_that_it_holds) {
    struct world *world = scene_found(17, 3, 2);
    struct node *filling = cluster_leader(world->nodes);
    uint32_t key = scene_key_apart_from(filling);
    struct node *primary = cluster_holder(filling, key, 0);
    struct node *backup = cluster_holder(filling, key, 1);
    world->service = SERVICE_DATA;
    fault_cut_one_way(primary, backup, SECONDS(10));
    uint32_t value = scene_send(primary, key, small_set)->request.flags;
    SCENE_AWAIT(world, cluster_peek(primary, key).flags == value, SECONDS(1));
    assert_null(host_give_command(filling, ADMIN_SET_COPIES, NULL, 3));
    SCENE_AWAIT(world, cluster_peek(filling, key).flags == value, SECONDS(1));
    SCENE_AWAIT(world, scene_status_of(filling, filling).filling <= 1, SECONDS(1));
    world_run(world, SECONDS(1)); /* any report would be agreed by now */
    assert_ptr_equal(cluster_holder(filling, key, 1), backup);
    assert_int_equal(cluster_peek(backup, key).presence, ITEM_ABSENT);
    process_end(primary, END_POWER_CUT);
    scene_heal(world);
    assert_int_equal(scene_get(filling, key), scene_get(backup, key));
}

/* The report is held up on its way to the leader until the new primary has taken a write that the
 * filled copy lacks. */
TEST(a_fill_that_a_replaced_primary_reported_is_void) {
    struct world *world = scene_found(18, 5, 2);
    struct node *leader = cluster_leader(world->nodes);
    assert_null(host_give_command(leader, ADMIN_DRAIN, leader, 0));
    SCENE_AWAIT(world, !scene_status_of(leader, leader).in_sync, SECONDS(5));
    scene_heal(world);
    struct node *primary = holder(world, 0);
    struct node *heir = holder(world, 1);
    uint32_t old = scene_set(primary, KEY, 10, TTL_FOREVER);
    world->service = SERVICE_DATA;
    assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
    uint32_t addition = scene_epoch(leader) + 1;
    SCENE_CATCH(world, scene_has_settled(primary, addition), SECONDS(2));
    fault_cut_one_way(primary, leader, SECONDS(10));
    struct node *filled = cluster_holder(leader, KEY, 2);
    SCENE_CATCH(world, cluster_holder(leader, KEY, 0) == heir, SECONDS(5));
    fault_cut(heir, filled, SECONDS(10));
    fault_reset_links(filled, 100); /* so that the heir cannot begin a fill of its own */
    SCENE_AWAIT(world, scene_has_settled(heir, scene_epoch(leader)), SECONDS(2));
    uint32_t value = scene_set(heir, KEY, 10, TTL_FOREVER);
    fault_mend(primary, leader);
    world_run(world, SECONDS(1)); /* the report arrives, and would be agreed by now */
    assert_int_equal(cluster_peek(filled, KEY).flags, old);
    fault_mend(heir, filled);
    assert_int_equal(scene_get(filled, KEY), value);
    scene_heal(world);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(backups_agree_after_their_primary_dies_having_reached_only_one),
        SCENE(a_backup_gets_what_a_broken_stream_dropped),
        SCENE(a_record_that_arrives_after_its_primary_was_replaced_is_refused),
        SCENE(a_copy_that_is_cut_off_stops_serving_before_the_others_move_on),
        SCENE(a_forwarded_write_whose_answer_was_lost_is_not_sent_again),
        SCENE(a_new_primary_issues_no_token_that_the_old_one_may_have),
        SCENE(a_vnode_that_starts_again_empty_issues_later_tokens),
        SCENE(a_node_that_gets_a_lost_vnode_back_does_not_go_on_from_its_old_count),
        SCENE(writes_resume_when_two_live_copies_cannot_reach_each_other),
        SCENE(writes_resume_when_a_copy_is_wedged_while_its_gossip_goes_on),
        SCENE(a_wedged_last_copy_is_kept),
        SCENE(a_read_whose_copy_is_silent_tries_another),
        SCENE(a_write_is_not_sent_to_a_primary_that_has_long_been_silent),
        SCENE(a_write_does_not_fail_for_a_copy_that_has_been_removed),
        SCENE(a_fill_is_not_reported_while_a_backup_lacks_a_write_that_it_holds),
        SCENE(a_fill_that_a_replaced_primary_reported_is_void),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
