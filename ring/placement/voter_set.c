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

void voter_set_put(struct buffer *buffer, const struct voter_set *voters) {
    wire_put_uint(buffer, voters->count);
    for (uint32_t i = 0; i < voters->count; i++) wire_put_uint(buffer, voters->ids[i]);
}

struct voter_set voter_set_get(struct wire_reader *reader) {
    struct voter_set voters = {.count = (uint32_t)wire_get_count(reader, VOTERS_MAX)};
    if (!voters.count) wire_fail(reader);
    for (uint32_t i = 0; i < voters.count; i++) {
        voters.ids[i] = wire_get_uint(reader, UINT64_MAX);
        if (voters.ids[i] <= (i ? voters.ids[i - 1] : 0)) wire_fail(reader);
    }
    return voters;
}
