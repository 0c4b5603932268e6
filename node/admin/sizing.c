#include "node/admin/sizing.h"

enum { LEAST_GETS = 10000 };

static double sum_of(const struct cluster_snapshot *snapshot, enum stat_id id) {
    double sum = 0;
    for (size_t i = 0; i < snapshot->node_stats_count; i++)
        sum += (double)snapshot->node_stats[i].stats.values[id];
    return sum;
}

/* The real ratio, moved by the difference between two models. They share a sample of keys, so most
 * of its error cancels. */
static double predict(const struct cluster_snapshot *snapshot, enum stat_id misses) {
    double gained = sum_of(snapshot, STAT_FORECAST_MISSES_SAME) - sum_of(snapshot, misses);
    double ratio = (sum_of(snapshot, STAT_GET_HITS) + gained) / sum_of(snapshot, STAT_CMD_GET);
    return MIN_OF(MAX_OF(ratio, 0.0), 1.0);
}

json_t *sizing_report(const struct cluster_snapshot *snapshot) {
    static const struct {
        double factor;
        enum stat_id misses;
    } sizes[] = {{0.5, STAT_FORECAST_MISSES_HALF},
                 {1, STAT_FORECAST_MISSES_SAME},
                 {2, STAT_FORECAST_MISSES_2X},
                 {4, STAT_FORECAST_MISSES_4X}};
    if (sum_of(snapshot, STAT_CMD_GET) < LEAST_GETS ||
        sum_of(snapshot, STAT_EXTSTORE_LIMIT_MAXBYTES) > 0)
        return json_null();
    json_t *curve = json_array();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        json_array_append_new(curve, json_pack("{sf sf}", "memory_factor", sizes[i].factor,
                                               "hit_ratio", predict(snapshot, sizes[i].misses)));
    return curve;
}
