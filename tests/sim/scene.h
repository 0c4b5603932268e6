/* Directed scenarios as cmocka tests. The checker watches them as it does a seed.
 *
 * A test program takes a pattern of test names, and traces the tests that match it. */
#pragma once

#include "tests/sim/cluster.h"
#include "tests/sim/faults.h"
#include "tests/sim/host.h"
#include "tests/unit/unit.h"

/* A row of a test program's table. The test also fails if the checker objected. */
#define SCENE(name) cmocka_unit_test_teardown(name, scene_tear_down)
int scene_tear_down(void **state);
void scene_read_arguments(int count, char **arguments);

/* Ends the test's earlier world, if any, and gives one in which nothing runs yet. */
struct world *scene_create(const struct world_config *config);

/* The same, with a cluster of this many founded. One more machine stands by. */
struct world *scene_found(uint64_t seed, uint32_t nodes, uint32_t copies);

/* Fails the test if the checker has objected. */
void scene_check(const struct world *world);
void scene_heal(struct world *world);

/* These send one request; the second also waits for the answer. */
const struct call *scene_send(struct node *via, uint32_t key, struct request request);
const struct result *scene_call(struct node *via, uint32_t key, struct request request);

/* Returns the new value's id, as `flags` shows it. The write must succeed. */
uint32_t scene_set(struct node *via, uint32_t key, uint32_t size, int32_t ttl_s);

/* The value's id, or 0 for a miss. */
uint32_t scene_get(struct node *via, uint32_t key);

void scene_set_all(struct node *via);
uint32_t scene_count_hits(struct node *via);

/* A key whose primary is this node. */
uint32_t scene_key_led_by(const struct node *node);

/* A key whose first two copies are on other nodes than this one. */
uint32_t scene_key_apart_from(const struct node *node);

/* A running node with no copy of the key. */
struct node *scene_stranger_to(struct world *world, uint32_t key);

/* A running node other than this one. */
struct node *scene_other_than(const struct node *node);

/* A running node other than these two. */
struct node *scene_third(const struct node *first, const struct node *second);

/* Takes the key out of one node's store, as eviction would. */
void scene_evict(struct node *node, uint32_t key);

/* How `viewer` sees `node`; zeroed if it does not know it. */
struct node_status scene_status_of(const struct node *viewer, const struct node *node);
enum cluster_state scene_state(const struct node *viewer);
uint32_t scene_count_log_entries(const struct node *node);

/* Of the last ring that the running node published; 0 before the first. */
uint32_t scene_epoch(const struct node *node);

/* Whether that ring has this epoch settled, or a later epoch. */
bool scene_has_settled(const struct node *node, uint32_t epoch);

bool scene_has_lease(const struct node *node);
bool scene_logged(const struct world *world, const char *text);

#define SCENE_REPEAT_UNTIL(world, condition, limit_ns, step)                                       \
    for (uint64_t until_ns = (world)->now_ns + (limit_ns); !(condition); (step))                   \
    scene_check(world), assert_true((world)->now_ns < until_ns)

/* Runs until the condition holds, and fails the test if that takes longer than the limit. */
#define SCENE_AWAIT(world, condition, limit_ns)                                                    \
    SCENE_REPEAT_UNTIL(world, condition, limit_ns, world_run(world, MS(5)))

/* The same, but it stops at the very event that makes the condition hold. */
#define SCENE_CATCH(world, condition, limit_ns)                                                    \
    SCENE_REPEAT_UNTIL(world, condition, limit_ns, world_step(world))
