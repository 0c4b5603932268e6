#include "ring/voters.h"

bool voters_include(const struct voters *voters, uint64_t id) {
    for (uint32_t i = 0; i < voters->count; i++)
        if (voters->ids[i] == id) return true;
    return false;
}

bool voters_equal(const struct voters *a, const struct voters *b) {
    return a->count == b->count && memcmp(a->ids, b->ids, a->count * sizeof *a->ids) == 0;
}

void voters_toggle(struct voters *voters, uint64_t id) {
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

void voters_put(struct buffer *buffer, const struct voters *voters) {
    wire_put_uint(buffer, voters->count);
    for (uint32_t i = 0; i < voters->count; i++) wire_put_uint(buffer, voters->ids[i]);
}

struct voters voters_get(struct wire_reader *reader) {
    struct voters voters = {.count = (uint32_t)wire_get_count(reader, VOTERS_MAX)};
    if (!voters.count) wire_fail(reader);
    for (uint32_t i = 0; i < voters.count; i++) {
        voters.ids[i] = wire_get_uint(reader, UINT64_MAX);
        if (voters.ids[i] <= (i ? voters.ids[i - 1] : 0)) wire_fail(reader);
    }
    return voters;
}
