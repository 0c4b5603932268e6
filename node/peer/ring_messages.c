#include "node/peer/ring_messages.h"

enum { QUESTION_GET_HITS = 0, QUESTION_GET_MISSES = 1, QUESTION_CMD_SET = 2 };
enum { ANSWER_HAS_LEASE = 0, ANSWER_IS_WHOLE = 1, ANSWER_LEADER = 2, ANSWER_RING = 3 };

void ring_question_put(struct buffer *out, const struct gateway_traffic *traffic) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, QUESTION_GET_HITS, traffic->get_hits);
    map_put_uint(&map, QUESTION_GET_MISSES, traffic->get_misses);
    map_put_uint(&map, QUESTION_CMD_SET, traffic->cmd_set);
    map_end(&map);
}

bool ring_question_decode(const void *data, size_t size, struct gateway_traffic *traffic) {
    struct document document;
    struct field map = document_open(&document, data, size);
    *traffic = (struct gateway_traffic){.get_hits = map_u64(map, QUESTION_GET_HITS),
                                        .get_misses = map_u64(map, QUESTION_GET_MISSES),
                                        .cmd_set = map_u64(map, QUESTION_CMD_SET)};
    return document_close(&document);
}

void ring_answer_put(struct buffer *out, const struct ring_answer *answer) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, ANSWER_HAS_LEASE, answer->has_lease);
    map_put_uint(&map, ANSWER_IS_WHOLE, answer->is_whole);
    map_put_text(&map, ANSWER_LEADER, answer->leader);
    map_put_bytes(&map, ANSWER_RING, answer->ring, answer->ring_size);
    map_end(&map);
}

bool ring_answer_decode(const void *data, size_t size, struct ring_answer *answer) {
    struct document document;
    struct field map = document_open(&document, data, size);
    answer->has_lease = map_bool(map, ANSWER_HAS_LEASE);
    answer->is_whole = map_bool(map, ANSWER_IS_WHOLE);
    field_string(map_field(map, ANSWER_LEADER), answer->leader, sizeof answer->leader);
    answer->ring = field_bytes(map_field(map, ANSWER_RING), SIZE_MAX, &answer->ring_size);
    return document_close(&document);
}
