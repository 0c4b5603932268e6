#include "ring/placement/ring_codec.h"
#include "tests/unit/unit.h"

/* Released gateways depend on these bytes, so a change may only add keys. */
static const char golden[] =
    "88000101020203030904850002010202cd0400037b047d05040693860005010602c4060a0000012bcc"
    "0307040805048083000a010b0501079292050090";

static struct ring *example(void) {
    struct ring *ring = ring_create(2, 3, true);
    ring->cluster_id = 1, ring->cluster_uuid = 2, ring->generation = 3, ring->epoch = 9;
    ring->copies = 2, ring->max_value_bytes = 1024, ring->feature_level = 4;
    ring->hash_tag = (struct hash_tag){'{', '}'};
    ring->members[0] =
        (struct ring_member){.node_id = 5,
                             .boot_id = 6,
                             .up_since = 7,
                             .address = address_from_ipv4((uint8_t[]){10, 0, 0, 1}, 11212),
                             .zone_id = 8,
                             .workers = 4};
    ring->members[2] = (struct ring_member){.node_id = 10, .boot_id = 11, .workers = 1};
    ring->current[0] =
        (struct placement){.count = 2, .copies = {{.member = 2, .in_sync = true}, {.member = 0}}};
    return ring;
}

static bool survives(struct ring *ring) {
    struct buffer bytes = {0};
    ring_put(&bytes, ring);
    struct ring *decoded = ring_decode(buffer_data(&bytes), buffer_size(&bytes));
    bool has_survived = decoded != NULL;
    ring_drop(decoded);
    ring_drop(ring);
    buffer_free(&bytes);
    return has_survived;
}

static void assert_golden(struct ring *ring) {
    struct buffer bytes = {0};
    struct buffer hex = {0};
    ring_put(&bytes, ring);
    for (size_t i = 0; i < buffer_size(&bytes); i++)
        buffer_printf(&hex, "%02x", (uint8_t)buffer_data(&bytes)[i]);
    assert_string_equal(buffer_data(&hex), golden);
    buffer_free(&hex);
    buffer_free(&bytes);
    ring_drop(ring);
}

TEST(the_bytes_are_golden_and_mean_the_same_ring) {
    assert_golden(example());
    struct ring *ring = example();
    ring->self = 0;
    struct buffer bytes = {0};
    ring_put(&bytes, ring);
    ring_drop(ring);
    ring = ring_decode(buffer_data(&bytes), buffer_size(&bytes));
    assert_true(ring->self == RING_NOBODY && ring->previous == ring->current);
    assert_golden(ring);
    for (size_t size = 0; size < buffer_size(&bytes); size++)
        assert_null(ring_decode(buffer_data(&bytes), size));

    buffer_data(&bytes)[0]++; /* a later release's key */
    buffer_append(&bytes, "\x63\x92\x01\x02", 4);
    assert_golden(ring_decode(buffer_data(&bytes), buffer_size(&bytes)));
    buffer_free(&bytes);
}

#define ASSERT_REFUSED(change)                                                                     \
    do {                                                                                           \
        struct ring *ring = example();                                                             \
        (ring->change);                                                                            \
        assert_false(survives(ring));                                                              \
    } while (0)

TEST(what_no_cluster_can_have_is_refused) {
    assert_true(survives(example()));
    ASSERT_REFUSED(cluster_id = 0);
    ASSERT_REFUSED(max_value_bytes = 1);
    ASSERT_REFUSED(members[0].workers = 0);
    ASSERT_REFUSED(members[0].up_since = 10);
    ASSERT_REFUSED(current[0].copies[1].member = 3);
    ASSERT_REFUSED(current[0].copies[1].member = 2);
    ASSERT_REFUSED(current[0].copies[0].in_sync = false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bytes_are_golden_and_mean_the_same_ring),
        cmocka_unit_test(what_no_cluster_can_have_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
