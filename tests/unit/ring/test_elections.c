/* Five Raft nodes under seeded loss, reordering, slow saves, crashes and changes of voters. */
#include "base/hash.h"
#include "base/random.h"
#include "ring/raft/consensus.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

enum { NODES = 5, MAX_LETTERS = 512, MAX_COMMANDS = 4096, MAX_TERMS = 1024 };

struct elector {
    struct electorate *world;
    uint64_t id;
    struct consensus *consensus;
    struct buffer disk, saving;
    bool is_cut_off;
    struct state {
        uint64_t count, digest;
    } state;
};

struct electorate {
    struct random random;
    uint64_t now_ms;
    struct elector nodes[NODES];
    struct raft_letter {
        uint64_t from, to;
        struct buffer bytes;
    } in_flight[MAX_LETTERS];
    uint32_t letter_count;
    uint64_t digests[MAX_COMMANDS], leaders[MAX_TERMS];
};

static bool chance(struct electorate *world, uint32_t per_thousand) {
    return random_below(&world->random, 1000) < per_thousand;
}

static void post(void *context, uint64_t to, const void *data, size_t size) {
    struct elector *node = context;
    struct electorate *world = node->world;
    if (world->letter_count == MAX_LETTERS || node->is_cut_off) return;
    struct raft_letter *letter = &world->in_flight[world->letter_count++];
    *letter = (struct raft_letter){.from = node->id, .to = to};
    buffer_append(&letter->bytes, data, size);
}

static void apply(void *context, const void *command, size_t size) {
    struct elector *node = context;
    node->state.digest = hash_bytes(command, size, node->state.digest);
    assert_true(++node->state.count < MAX_COMMANDS);
    uint64_t *agreed = &node->world->digests[node->state.count];
    if (!*agreed) *agreed = node->state.digest;
    assert_int_equal(node->state.digest, *agreed);
}

static void put_state(void *context, struct buffer *buffer) {
    buffer_append(buffer, &((struct elector *)context)->state, sizeof(struct state));
}

static bool is_state(const void *data, size_t size) {
    (void)data;
    return size == sizeof(struct state);
}

static bool may_elect(void *context, struct log_position last) {
    (void)context, (void)last;
    return true;
}

/* A hint that is wrong at times, which must not make an election unsafe. */
static bool is_gone(void *context, uint64_t id) {
    return ((((struct elector *)context)->world->now_ms / 1000) + id) % 3 == 0;
}

static void restore(void *context, const void *data, size_t size) {
    memcpy(&((struct elector *)context)->state, data, size);
}

static void boot(struct elector *node) {
    consensus_destroy(node->consensus);
    buffer_clear(&node->saving);
    node->state = (struct state){0};
    struct document document;
    struct consensus_log log = consensus_log_get(
        document_open(&document, buffer_data(&node->disk), buffer_size(&node->disk)));
    assert_true(document_close(&document));
    struct consensus_host host = {post,    apply,     put_state, is_state,
                                  restore, may_elect, is_gone,   node};
    node->consensus = consensus_create(node->id, log, (uint32_t)random_next(&node->world->random),
                                       &host, node->world->now_ms);
}

static void run_disk(struct elector *node, bool is_rough) {
    struct electorate *world = node->world;
    if (!buffer_size(&node->saving) && consensus_needs_save(node->consensus)) {
        consensus_log_put(&node->saving, consensus_read_log(node->consensus));
        consensus_begin_save(node->consensus, world->now_ms);
    } else if (buffer_size(&node->saving) && (!is_rough || chance(world, 300))) {
        buffer_free(&node->disk);
        node->disk = node->saving;
        node->saving = (struct buffer){0};
        consensus_saved(node->consensus, world->now_ms);
    }
}

static void deliver(struct electorate *world, bool is_rough) {
    for (uint32_t left = world->letter_count; left; left--) {
        if (is_rough && chance(world, 300)) continue;
        struct raft_letter *slot =
            &world->in_flight[random_below(&world->random, world->letter_count)];
        struct raft_letter letter = *slot;
        *slot = world->in_flight[--world->letter_count];
        struct elector *to = &world->nodes[letter.to - 1];
        struct document document;
        struct field message =
            document_open(&document, buffer_data(&letter.bytes), buffer_size(&letter.bytes));
        if (!to->is_cut_off && !(is_rough && chance(world, 50)))
            consensus_receive(to->consensus, letter.from, message, world->now_ms);
        document_close(&document);
        buffer_free(&letter.bytes);
    }
}

static void lead(struct elector *node) {
    struct electorate *world = node->world;
    struct server_set servers;
    consensus_servers(node->consensus, &servers);
    uint64_t other = 1 + random_below(&world->random, NODES);
    bool votes = voter_set_includes(&servers.voters, other);
    bool is_ready = other != node->id && consensus_lag(node->consensus, other) == 0;
    if (servers.count < NODES) {
        for (servers.count = 0; servers.count < NODES; servers.count++)
            servers.ids[servers.count] = servers.count + 1;
        consensus_change(node->consensus, &servers, world->now_ms);
    } else if (is_ready && chance(world, votes ? 100 : 400)) {
        voter_set_toggle(&servers.voters, other);
        consensus_change(node->consensus, &servers, world->now_ms);
    } else if (is_ready && votes && chance(world, 50)) {
        consensus_transfer(node->consensus, other, world->now_ms);
    } else {
        struct buffer command = {0};
        wire_put_uint(&command, random_next(&world->random));
        consensus_submit(node->consensus, &command, world->now_ms);
        buffer_free(&command);
    }
}

static void run(struct electorate *world, uint32_t duration_ms, bool is_rough) {
    for (uint32_t turn = 0; turn < duration_ms / 10; turn++) {
        world->now_ms += 10;
        deliver(world, is_rough);
        for (struct elector *node = world->nodes; node < world->nodes + NODES; node++) {
            if (turn % NODES == node->id - 1) consensus_beat(node->consensus, world->now_ms);
            if (is_rough && chance(world, 3)) boot(node);
            if (!is_rough || chance(world, node->is_cut_off ? 20 : 3))
                node->is_cut_off = is_rough && !node->is_cut_off;
            if (is_rough && consensus_is_idle(node->consensus)) lead(node);
            run_disk(node, is_rough);
            if (!consensus_is_idle(node->consensus)) continue;
            uint64_t *leader =
                &world->leaders[consensus_read_log(node->consensus)->term % MAX_TERMS];
            if (!*leader) *leader = node->id;
            assert_int_equal(*leader, node->id);
        }
    }
}

/* Returns how many commands were agreed. */
static uint64_t play(uint64_t seed) {
    struct electorate *world = must_calloc(1, sizeof *world);
    world->random.state = seed;
    struct buffer first_state = {0};
    put_state(world->nodes, &first_state);
    for (uint32_t i = 0; i < NODES; i++) {
        struct elector *node = &world->nodes[i];
        *node = (struct elector){.world = world, .id = i + 1};
        struct consensus_log log =
            i ? (struct consensus_log){0} : consensus_log_found(1, &first_state);
        consensus_log_put(&node->disk, &log);
        consensus_log_free(&log);
        boot(node);
    }
    buffer_free(&first_state);
    run(world, 20000, true);
    run(world, 5000, false);
    uint64_t count = world->nodes[0].state.count;
    assert_int_equal(world->digests[count + 1], 0);
    for (struct elector *node = world->nodes; node < world->nodes + NODES; node++) {
        assert_int_not_equal(consensus_leader(node->consensus, world->now_ms), 0);
        assert_int_equal(node->state.count, count);
        consensus_destroy(node->consensus);
        buffer_free(&node->disk);
        buffer_free(&node->saving);
    }
    while (world->letter_count) buffer_free(&world->in_flight[--world->letter_count].bytes);
    free(world);
    return count;
}

TEST(all_nodes_apply_the_same_commands_and_recover_a_leader) {
    enum { SEEDS = 60 };
    uint64_t agreed = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) agreed += play(seed);
    assert_true(agreed > SEEDS * CONSENSUS_LOG_ENTRIES); /* so snapshots were part of it */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_nodes_apply_the_same_commands_and_recover_a_leader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
