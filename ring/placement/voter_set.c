#include "ring/placement/voter_set.h"

bool voter_set_includes(const struct voter_set *voters, uint64_t id) {
    for (uint32_t i = 0; i < voters->count; i++)
        if (voters->ids[i] == id) return true;
    return false;
}

bool voter_set_equal(const struct voter_set *a, const struct voter_set *b) {
    return a->count == b->count && memcmp(a->ids, b->ids, a->count * sizeof *a->ids) == 0;
}

void voter_set_toggle(struct voter_set *voters, uint64_t id) {
    uint32_t at = 0;
    while (at < voters->count && voters->ids[at] < id) at++;
    uint64_t *place = voters->ids + at;
    if (at < voters->count && *place == id) {
        memmove(place, place + 1, (--voters->count - at) * sizeof id);
        return;
    }
    CHECK(voters->count < VOTERS_MAX);
    memmove(place + 1, place, (voters->count++ - at) * sizeof id);
    *place = id;
}

void voter_set_put(struct map_writer *map, uint32_t key, const struct voter_set *voters) {
    struct buffer *out = map_put_array(map, key, voters->count);
    for (uint32_t i = 0; i < voters->count; i++) wire_put_uint(out, voters->ids[i]);
}

struct voter_set voter_set_get(struct field array) {
    struct voter_set voters = {.count = (uint32_t)field_count(array, VOTERS_MAX)};
    if (!voters.count) field_fail(array);
    for (uint32_t i = 0; i < voters.count; i++) {
        voters.ids[i] = field_uint(field_at(array, i), UINT64_MAX);
        if (voters.ids[i] <= (i ? voters.ids[i - 1] : 0)) field_fail(array);
    }
    return voters;
}
