#include "node/stats/stats.h"

#include "base/fields.h"

const struct stat_row stat_rows[STAT_COUNT] = {
#define STAT_ROW(id, name, kind, help) {#name, STAT_IS_##kind, help},
    STAT_TABLE(STAT_ROW)
#undef STAT_ROW
};

void stats_derive_ratio(uint64_t values[STAT_COUNT]) {
    uint64_t bytes = values[STAT_BYTES];
    values[STAT_COMPRESSION_RATIO_PERCENT] =
        bytes ? (bytes + values[STAT_COMPRESSION_SAVED_BYTES]) * 100 / bytes : 100;
}

void stats_add_node(uint64_t totals[STAT_COUNT], const struct stats *node) {
    for (size_t id = 0; id < STAT_COUNT; id++) totals[id] += node->values[id];
    totals[STAT_EVICTIONS_DISABLED] = totals[STAT_EVICTIONS_DISABLED] != 0;
    stats_derive_ratio(totals);
}

void stats_include_gateways(struct stats *stats) {
    uint64_t *values = stats->values;
    values[STAT_GET_HITS] += values[STAT_GATEWAY_GET_HITS];
    values[STAT_GET_MISSES] += values[STAT_GATEWAY_GET_MISSES];
    values[STAT_CMD_GET] += values[STAT_GATEWAY_GET_HITS] + values[STAT_GATEWAY_GET_MISSES];
    values[STAT_CMD_SET] += values[STAT_GATEWAY_CMD_SET];
}

enum { KEY_ROWS = 0 };
enum { KEY_ROW_NAME = 0, KEY_ROW_VALUE = 1 };
enum { MOST_ROWS = 4096 };

void stats_put(struct buffer *out, const struct stats *stats) {
    size_t count = 0;
    for (size_t id = 0; id < STAT_COUNT; id++) count += stats->values[id] != 0;
    struct map_writer map = map_begin(out);
    struct buffer *rows = map_put_array(&map, KEY_ROWS, count);
    for (size_t id = 0; id < STAT_COUNT; id++) {
        if (!stats->values[id]) continue;
        struct map_writer row = map_begin(rows);
        map_put_text(&row, KEY_ROW_NAME, stat_rows[id].name);
        map_put_uint(&row, KEY_ROW_VALUE, stats->values[id]);
        map_end(&row);
    }
    map_end(&map);
}

static void get_row(struct field row, struct stats *stats) {
    size_t size = 0;
    const char *name = field_bytes(map_field(row, KEY_ROW_NAME), SIZE_MAX, &size);
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (strlen(stat_rows[id].name) == size && memcmp(stat_rows[id].name, name, size) == 0)
            stats->values[id] = map_u64(row, KEY_ROW_VALUE);
}

bool stats_get(const void *data, size_t size, struct stats *stats) {
    *stats = (struct stats){0};
    struct document document;
    struct field rows = map_field(document_open(&document, data, size), KEY_ROWS);
    for (size_t i = 0; i < field_count(rows, MOST_ROWS); i++) get_row(field_at(rows, i), stats);
    return document_close(&document);
}
