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

void timelines_put(struct buffer *buffer, const struct timelines *timelines, uint32_t most) {
    uint32_t count = MIN_OF(timelines->known, most);
    wire_put_uint(buffer, timelines->number);
    wire_put_uint(buffer, count);
    for (uint32_t i = 0; i < count; i++) {
        wire_put_uint(buffer, timelines->latest[i].id);
        wire_put_uint(buffer, timelines->latest[i].first_epoch);
    }
}

struct timelines timelines_get(struct wire_reader *reader) {
    struct timelines timelines = {.number = (uint32_t)wire_get_uint(reader, INT32_MAX)};
    timelines.known = (uint32_t)wire_get_uint(reader, MIN_OF(timelines.number, TIMELINES_KEPT));
    for (uint32_t i = 0; i < timelines.known; i++) {
        timelines.latest[i].id = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        timelines.latest[i].first_epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX);
        if (!timelines.latest[i].first_epoch) wire_fail(reader);
    }
    return timelines;
}
