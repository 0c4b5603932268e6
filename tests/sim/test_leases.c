/* The traps of voters that restart or change while a node is behind.
 *
 * The checker objects if a node has a lease while its workers lack an epoch that has settled. */
#include "ring/lease/lease.h"
#include "tests/sim/scene.h"

/* Runs until a grant that was given just now is forgotten. */
static void outlast_grants(struct world *world) {
    world_run(world, MS(LEASE_MEMORY_MS + LEASE_ASK_MS));
}

/* The voter helps to settle an epoch, and dies before it has saved that it applied it. So it starts
 * again in the straggler's epoch, in which the straggler still has its own grant. */
TEST(a_restarted_voter_grants_no_lease_on_what_it_saved) {
    struct world *world = scene_found(1, 3, 2);
    struct node *leader = cluster_leader(world->nodes);
    struct node *straggler = scene_other_than(leader);
    struct node *voter = scene_third(leader, straggler);
    uint32_t epoch = scene_epoch(leader);
    world->service = SERVICE_NONE;
    fault_wedge_workers(straggler, SECONDS(5));
    fault_isolate(straggler, SECONDS(5));
    outlast_grants(world);
    assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
    SCENE_CATCH(world, scene_epoch(leader) > epoch, SECONDS(1));
    uint32_t entries = scene_count_log_entries(leader);
    SCENE_CATCH(world, scene_count_log_entries(leader) != entries, SECONDS(1));
    process_end(voter, END_KILLED);
    fault_mend(straggler, leader);
    SCENE_AWAIT(world, scene_has_settled(leader, epoch + 1), SECONDS(2));
    fault_cut(voter, leader, SECONDS(3));
    fault_mend(straggler, voter);
    process_start(voter);
    SCENE_AWAIT(world, scene_status_of(voter, straggler).state != NODE_DOWN, MS(LEASE_MS / 2));
    outlast_grants(world);
    scene_check(world);
    assert_int_equal(scene_epoch(voter), epoch);
    scene_heal(world);
}

/* The straggler's lease rests on its own grant and on one that the restart makes the voter forget.
 */
TEST(a_restarted_voter_settles_no_epoch_while_its_old_grants_may_count) {
    struct world *world = scene_found(2, 3, 2);
    struct node *leader = cluster_leader(world->nodes);
    struct node *straggler = scene_other_than(leader);
    struct node *voter = scene_third(leader, straggler);
    uint32_t next = scene_epoch(leader) + 1;
    world->service = SERVICE_NONE;
    fault_cut(straggler, leader, SECONDS(5));
    outlast_grants(world);
    assert_null(host_give_command(leader, ADMIN_SET_COPIES, NULL, 3));
    SCENE_AWAIT(world, scene_epoch(voter) == next, SECONDS(1));
    world_run(world, MS(LEASE_ASK_MS)); /* the voter tells the leader that it has moved on */
    fault_isolate(straggler, SECONDS(4));
    process_end(voter, END_KILLED);
    process_start(voter);
    SCENE_AWAIT(world, scene_epoch(voter) == next, SECONDS(1));
    assert_true(scene_has_lease(straggler));
    SCENE_AWAIT(world, scene_has_settled(leader, next), SECONDS(2));
    assert_false(scene_has_lease(straggler));
    scene_heal(world);
}

/* A witness in a new zone is to take the vote of one of two followers. The straggler's lease rests
 * on those two. If it is the one to lose its vote, the voters shrink to two, and otherwise grow to
 * four. Either way, enough of the new voters have given it no grant. */
TEST(a_change_of_voters_settles_on_the_floors_of_the_old_ones) {
    for (uint32_t follower = 0; follower < 2; follower++) {
        struct world_config config = world_defaults(3);
        config.nodes = 4;
        struct world *world = scene_create(&config);
        struct node *witness = &world->nodes[3];
        FOR_EACH_NODE (node, world) node->zone = node == witness ? 2 : 1;
        witness->weight = 0;
        cluster_found(world, 3);
        struct node *leader = cluster_leader(world->nodes);
        struct node *straggler = scene_other_than(leader);
        if (follower) straggler = scene_third(leader, straggler);
        uint32_t admission = scene_epoch(leader) + 1;
        world->service = SERVICE_NONE;
        fault_cut_one_way(straggler, leader, SECONDS(5));
        outlast_grants(world);
        process_start(witness);
        SCENE_CATCH(world, scene_epoch(straggler) == admission, SECONDS(2));
        fault_cut_one_way(leader, straggler, SECONDS(4));
        SCENE_CATCH(world, scene_epoch(leader) > admission, SECONDS(2));
        assert_true(scene_has_lease(straggler));
        SCENE_CATCH(world, scene_has_settled(leader, admission + 1), SECONDS(2));
        assert_false(scene_has_lease(straggler));
        assert_true(scene_status_of(leader, witness).is_voter ||
                    !scene_status_of(leader, straggler).is_voter);
        scene_heal(world);
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        SCENE(a_restarted_voter_grants_no_lease_on_what_it_saved),
        SCENE(a_restarted_voter_settles_no_epoch_while_its_old_grants_may_count),
        SCENE(a_change_of_voters_settles_on_the_floors_of_the_old_ones),
    };
    scene_read_arguments(count, arguments);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
