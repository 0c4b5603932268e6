#include "ring/state/timelines.h"

void timelines_begin(struct timelines *timelines, struct timeline_start start) {
    memmove(timelines->latest + 1, timelines->latest, (TIMELINES_KEPT - 1) * sizeof start);
    timelines->latest[0] = start;
    timelines->number++;
    timelines->known = MIN_OF(timelines->known + 1, TIMELINES_KEPT);
}

bool timelines_diverge(const struct timelines *a, uint32_t a_epoch, const struct timelines *b,
                       uint32_t b_epoch) {
    const struct timelines *earlier = a->number <= b->number ? a : b;
    const struct timelines *later = earlier == a ? b : a;
    uint32_t earlier_epoch = earlier == a ? a_epoch : b_epoch;
    uint32_t gap = later->number - earlier->number;
    if (earlier->known && gap < later->known && later->latest[gap].id != earlier->latest[0].id)
        return true;
    return gap && gap <= later->known && earlier_epoch >= later->latest[gap - 1].first_epoch;
}

/* An array: the present one's number, and then the id and first epoch of each. */
void timelines_put(struct map_writer *map, uint32_t key, const struct timelines *timelines,
                   uint32_t most) {
    if (!timelines->number) return;
    uint32_t count = MIN_OF(timelines->known, most);
    struct buffer *out = map_put_array(map, key, 1 + (2 * count));
    wire_put_uint(out, timelines->number);
    for (uint32_t i = 0; i < count; i++) {
        wire_put_uint(out, timelines->latest[i].id);
        wire_put_uint(out, timelines->latest[i].first_epoch);
    }
}

struct timelines timelines_get(struct field array) {
    size_t numbers = field_count(array, SIZE_MAX);
    if (!numbers) return (struct timelines){0};
    struct timelines timelines = {.number = (uint32_t)field_uint(field_at(array, 0), INT32_MAX)};
    timelines.known = (uint32_t)MIN_OF((numbers - 1) / 2, MIN_OF(timelines.number, TIMELINES_KEPT));
    for (uint32_t i = 0; i < timelines.known; i++) {
        struct timeline_start *start = &timelines.latest[i];
        start->id = (uint32_t)field_uint(field_at(array, (2 * i) + 1), UINT32_MAX);
        start->first_epoch = (uint32_t)field_uint(field_at(array, (2 * i) + 2), UINT32_MAX);
        if (!start->first_epoch) field_fail(array);
    }
    return timelines;
}
