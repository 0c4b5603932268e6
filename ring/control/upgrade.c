#include "ring/control/upgrade.h"

#include "ring/control/timers.h"

void upgrade_follow_map(struct upgrade *upgrade) {
    uint32_t level = cluster_map_common_features(view_map(upgrade->view)).level;
    if (level != upgrade->common_level) upgrade->common_since_ms = view_now_ms(upgrade->view);
    upgrade->common_level = level;
}

static uint64_t wait_left_ms(const struct upgrade *upgrade, uint64_t now_ms) {
    uint64_t end_ms = upgrade->common_since_ms + UPGRADE_WAIT_MS;
    return end_ms - MIN_OF(end_ms, now_ms);
}

void upgrade_review(const struct upgrade *upgrade, struct draft *draft) {
    if (upgrade->common_level <= draft->base->features.level ||
        wait_left_ms(upgrade, view_now_ms(upgrade->view)))
        return;
    struct features common = cluster_map_common_features(draft_newest(draft));
    if (common.level == upgrade->common_level) draft_edit(draft)->features = common;
}

void upgrade_report(const struct upgrade *upgrade, struct cluster_status *status, uint64_t now_ms) {
    const struct cluster_map *map = view_map(upgrade->view);
    status->features = map->features;
    if (cluster_map_is_mixed(map)) {
        status->upgrade = UPGRADE_MIXED;
    } else if (upgrade->common_level > map->features.level) {
        status->upgrade = UPGRADE_REVERSIBLE;
        status->upgrade_left_ms = wait_left_ms(upgrade, now_ms);
    }
}
