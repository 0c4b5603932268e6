#include "node/admin/report.h"
#include "tests/unit/unit.h"

#include <stdio.h>

/* One letter a node, named n0, n1...: Up, Suspect, Down, Joining, Leaving, Emptied or Benched. The
 * first three vote. */
static struct cluster_snapshot *describe(enum cluster_state state, const char *nodes) {
    static const char letters[] = {
        [NODE_JOINING] = 'J', [NODE_UP] = 'U',      [NODE_SUSPECT] = 'S', [NODE_DOWN] = 'D',
        [NODE_LEAVING] = 'L', [NODE_DRAINED] = 'E', [NODE_BENCHED] = 'B', '\0'};
    size_t count = strlen(nodes);
    struct cluster_status *status = must_calloc(1, sizeof *status + count * sizeof *status->nodes);
    *status = (struct cluster_status){state, .settings = {.vnodes = 2, .copies = 2},
                                      .node_count = (uint32_t)count};
    struct ring *ring = ring_create(2, (uint16_t)count, true);
    for (size_t i = 0; i < count; i++) {
        struct node_status *node = &status->nodes[i];
        *node =
            (struct node_status){i + 1, .member = (uint16_t)i, .is_self = !i, .is_voter = i < 3};
        node->state = (enum node_state)(strchr(letters, nodes[i]) - letters);
        node->planned = node->state == NODE_UP;
        (void)snprintf(node->profile.name, sizeof node->profile.name, "n%zu", i);
        ring->members[i].node_id = node->node_id;
    }
    return snapshot_create(status, ring);
}

static void check_advice(struct cluster_snapshot *snapshot, const char *start) {
    json_t *report = report_status(snapshot);
    char found[128];
    (void)snprintf(found, start[0] ? strlen(start) + 1 : sizeof found, "%s",
                   field_text(report, "advice"));
    assert_string_equal(found, start);
    json_decref(report);
    snapshot_destroy(snapshot);
}

TEST(the_gravest_fault_gets_the_line) {
    static const struct {
        enum cluster_state state;
        const char *nodes, *start;
    } cases[] = {
        {CLUSTER_OK, "UUU", ""},
        {CLUSTER_STANDALONE, "U", ""},
        {CLUSTER_FORMING, "JJ", "Not in a cluster yet, with 2 nodes in sight."},
        {CLUSTER_NO_QUORUM, "UDSB", "n1 and n2 are lost, which leaves 1 of 3 voters"},
        {CLUSTER_NO_QUORUM, "UUD", "This node has no lease"},
        {CLUSTER_HEALING, "UDB", "n2 is alive but taken out"},
        {CLUSTER_HEALING, "USDDDDD", "n2, n3, n4 and 2 more are down, and the others"},
        {CLUSTER_OK, "UUUD", "n3 is down. Start"},
        {CLUSTER_OK, "UUSJ", "n2 is slow"},
        {CLUSTER_OK, "UUUJ", "n3 is not in the ring"},
        {CLUSTER_HEALING, "UUL", "n2 is handing over"},
        {CLUSTER_HEALING, "EEE", "No node holds data."},
        {CLUSTER_HEALING, "UUE", "Copies are moving"},
        {CLUSTER_OK, "UEE", "2 copies are wanted, and there are nodes for only 1."},
        {CLUSTER_OK, "UU", "Two nodes"},
        {CLUSTER_OK, "UUE", "n2 is drained"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_advice(describe(cases[i].state, cases[i].nodes), cases[i].start);
}

TEST(a_peer_that_answers_is_not_called_lost) {
    static const char *const starts[] = {
        [OBSTACLE_VERSION] = "n1 and n2 are running with another version",
        [OBSTACLE_KEY] = "n1 and n2 are running without this node's cluster key",
        [OBSTACLE_UDP] = "n1 and n2 are running, and within reach of TCP but not of UDP"};
    for (enum obstacle obstacle = OBSTACLE_VERSION; obstacle <= OBSTACLE_UDP; obstacle++) {
        struct cluster_snapshot *snapshot = describe(CLUSTER_NO_QUORUM, "UDDD");
        struct cluster_status *status = snapshot->status;
        status->obstacle = status->nodes[1].obstacle = status->nodes[2].obstacle = obstacle;
        check_advice(snapshot, starts[obstacle]);
    }
    struct cluster_snapshot *snapshot = describe(CLUSTER_NO_QUORUM, "UDD");
    snapshot->status->obstacle = OBSTACLE_VERSION;
    snapshot->status->obstacle_address = address_from_ipv4("\x0a\0\0\x07", 11212);
    check_advice(snapshot, "The node at 10.0.0.7:11212 is running with another version");
}

TEST(a_failing_disk_is_named_in_any_state_while_its_node_runs) {
    for (enum cluster_state each = CLUSTER_FORMING; each <= CLUSTER_OK; each++) {
        struct cluster_snapshot *snapshot = describe(each, "UUD");
        snapshot->status->nodes[1].disk_failing = snapshot->status->nodes[2].disk_failing = true;
        check_advice(snapshot, "n1 is unable to save");
    }
}

TEST(a_node_that_gives_no_stats_is_named) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_OK, "UUU");
    snapshot->node_stats =
        must_calloc(snapshot->node_stats_count = 2, sizeof *snapshot->node_stats);
    snapshot->node_stats[1].node_id = 3;
    check_advice(snapshot, "n1 is alive but gave no figures");
}

TEST(copies_that_fill_or_are_on_dead_nodes_do_not_count) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_HEALING, "UDUU");
    snapshot->ring->current[0] =
        (struct placement){1, 3, {{1, 1, true}, {1, 3, true}, {2, 0, false}}};
    snapshot->ring->current[1] = (struct placement){1, 2, {{1, 2, true}, {1, 0, true}}};
    assert_int_equal(snapshot_count_short(snapshot), 1);
    struct buffer text = {0};
    document_put(&text, report_ring(snapshot));
    buffer_append(&text, "", 1);
    assert_string_equal(buffer_data(&text), "[[3,-1],[2,0]]");
    buffer_free(&text);
    snapshot_destroy(snapshot);
}

TEST(a_name_that_is_not_utf8_is_still_shown) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_OK, "UUUD");
    snapshot->status->nodes[3].profile.name[0] = (char)0xff;
    check_advice(snapshot, "?3 is down.");
}

TEST(a_wait_is_shown_with_its_time) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_HEALING, "UUD");
    snapshot->status->nodes[2].is_awaited = true;
    snapshot->status->nodes[2].wait_left_ms = 94001;
    check_advice(snapshot,
                 "n2 is down, and the others have no room for the lost copies. They wait 95 s");
}

TEST(each_stage_of_an_upgrade_is_shown) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_OK, "UUU");
    snapshot->status->upgrade = UPGRADE_MIXED;
    check_advice(snapshot, "The nodes run different releases.");
    snapshot = describe(CLUSTER_OK, "UUU");
    snapshot->status->upgrade = UPGRADE_REVERSIBLE;
    snapshot->status->upgrade_left_ms = 60000;
    json_t *report = report_status(snapshot);
    assert_string_equal(field_text(report, "upgrade"), "reversible");
    assert_int_equal(field_integer(report, "upgrade_left_seconds"), 60);
    json_decref(report);
    check_advice(snapshot, "The upgrade can be rolled back for 60 s");
}

/* Four nodes of 1,000 bytes, each with 6 of the 12 vnodes, 600 bytes and 60 items. */
static struct forecast forecast_for(const char *zones, size_t answers,
                                    struct admin_command command) {
    struct cluster_snapshot *snapshot = describe(CLUSTER_OK, "UUUU");
    snapshot->status->settings.vnodes = 12;
    snapshot->node_stats = must_calloc(4, sizeof *snapshot->node_stats);
    snapshot->node_stats_count = answers;
    for (size_t i = 0; i < 4; i++) {
        struct node_status *node = &snapshot->status->nodes[i];
        node->in_sync = node->planned = 6;
        node->profile.weight = 1;
        node->profile.zone[0] = zones[i];
        snapshot->node_stats[i] = (struct node_stats){node->node_id,
                                                      {{[STAT_LIMIT_MAXBYTES] = 1000,
                                                        [STAT_BYTES] = 600,
                                                        [STAT_TOTAL_MALLOCED] = 600,
                                                        [STAT_CURR_ITEMS] = 60}}};
    }
    struct forecast forecast = forecast_command(snapshot, &command);
    snapshot_destroy(snapshot);
    return forecast;
}

TEST(a_forecast_follows_zones_and_admits_what_it_does_not_know) {
    struct admin_command drain = {.kind = ADMIN_DRAIN, .node = "n3"};
    assert_int_equal(forecast_for("abcd", 4, drain).full_nodes, 0);
    struct forecast zoned = forecast_for("aabb", 4, drain); /* n2 is left with all of its zone's */
    assert_true(zoned.full_nodes == 1 && zoned.excess_bytes == 200 && zoned.excess_items == 20);
    assert_false(zoned.is_refused || zoned.unknown_nodes);
    assert_int_equal(forecast_for("aabb", 2, drain).unknown_nodes, 1);
    assert_int_equal(
        forecast_for("aabb", 4, (struct admin_command){ADMIN_REMOVE, "n3", 0}).full_nodes, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gravest_fault_gets_the_line),
        cmocka_unit_test(a_peer_that_answers_is_not_called_lost),
        cmocka_unit_test(a_failing_disk_is_named_in_any_state_while_its_node_runs),
        cmocka_unit_test(a_node_that_gives_no_stats_is_named),
        cmocka_unit_test(copies_that_fill_or_are_on_dead_nodes_do_not_count),
        cmocka_unit_test(a_wait_is_shown_with_its_time),
        cmocka_unit_test(each_stage_of_an_upgrade_is_shown),
        cmocka_unit_test(a_forecast_follows_zones_and_admits_what_it_does_not_know),
        cmocka_unit_test(a_name_that_is_not_utf8_is_still_shown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
