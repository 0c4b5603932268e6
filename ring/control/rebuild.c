#include "ring/control/rebuild.h"

#include "ring/control/timers.h"
#include "ring/placement/plan.h"

void rebuild_follow_map(struct rebuild *rebuild) {
    const struct cluster_map *map = view_map(rebuild->view);
    for (uint16_t i = 0; i < map->member_count; i++) {
        uint64_t *since_ms = &rebuild->awaited_since_ms[i];
        if (!map->members[i].is_awaited)
            *since_ms = 0;
        else if (!*since_ms)
            *since_ms = view_now_ms(rebuild->view);
    }
}

uint64_t rebuild_wait_left_ms(const struct rebuild *rebuild, uint16_t member, uint64_t now_ms) {
    CHECK(member < COUNT_OF(rebuild->awaited_since_ms));
    uint64_t since_ms =
        rebuild->awaited_since_ms[member] ? rebuild->awaited_since_ms[member] : now_ms;
    uint64_t end_ms = since_ms + rebuild->view->node->config.rebuild_delay_ms;
    return end_ms - MIN_OF(end_ms, now_ms);
}

/* What a member that holds copies last said of its memory, or NULL. */
static const struct memory_use *memory_of(const struct view *view, const struct member *member) {
    const struct peer *peer = member->up_since ? view_peer(view, member->node_id) : NULL;
    return peer && peer->contact.boot_id == member->boot_id && peer->contact.memory.limit_bytes
               ? &peer->contact.memory
               : NULL;
}

static uint32_t count_held(const struct cluster_map *map, uint16_t index) {
    return index < map->member_count ? map->counts[index].in_sync + map->counts[index].filling : 0;
}

/* Keys are hashed, so all vnodes are about the same size. */
static double bytes_per_copy(const struct view *view, const struct draft *draft) {
    double bytes = 0;
    double copies = 0;
    for (uint16_t i = 0; i < draft->base->member_count; i++) {
        const struct memory_use *memory = memory_of(view, &draft->base->members[i]);
        if (!memory || !draft->base->counts[i].in_sync) continue;
        bytes += (double)memory->used_bytes;
        copies += count_held(draft->base, i);
    }
    return copies > 0 ? bytes / copies : 0;
}

enum outlook { REBUILD_FITS, REBUILD_EVICTS, REBUILD_IS_REFUSED };

static bool has_last_copy_away(const struct cluster_map *map) {
    for (const struct away_copies *away = map->away; away < map->away + map->settings.vnodes;
         away++)
        for (uint32_t i = 0; i < away->count; i++)
            if (away->copies[i].is_last) return true;
    return false;
}

static enum outlook foresee_rebuild(const struct view *view, const struct draft *draft) {
    struct cluster_map *trial = cluster_map_copy(draft_newest(draft));
    for (uint16_t i = 0; i < trial->member_count; i++) trial->members[i].is_awaited = false;
    plan_update(draft->base, trial);
    uint32_t planned[RING_MAX_MEMBERS] = {0};
    for (const struct plan_row *row = trial->plan; row < trial->plan + trial->settings.vnodes;
         row++)
        for (uint16_t i = 0; i < row->count; i++) planned[row->members[i]]++;
    double copy_bytes = bytes_per_copy(view, draft);
    /* Vnodes that began again empty only seem to have made room: their items will be back. */
    enum outlook outlook =
        draft->base->awaited && has_last_copy_away(draft->base) ? REBUILD_EVICTS : REBUILD_FITS;
    for (uint16_t i = 0; i < trial->member_count; i++) {
        const struct memory_use *memory = memory_of(view, &trial->members[i]);
        uint32_t held = count_held(draft->base, i);
        if (!memory || planned[i] <= held ||
            (double)memory->used_bytes + ((planned[i] - held) * copy_bytes) <=
                (double)memory->limit_bytes)
            continue;
        outlook = MAX_OF(outlook, memory->never_evicts ? REBUILD_IS_REFUSED : REBUILD_EVICTS);
    }
    cluster_map_destroy(trial);
    return outlook;
}

static void set_awaited(struct draft *draft, uint16_t index, bool is_awaited) {
    if (draft_newest(draft)->members[index].is_awaited != is_awaited)
        draft_edit(draft)->members[index].is_awaited = is_awaited;
}

/* Whether it has just gone, or is still waited for. */
static bool is_undecided(const struct draft *draft, uint16_t index) {
    const struct member *before = &draft->base->members[index];
    return member_is_absent(&draft_newest(draft)->members[index]) &&
           (before->is_awaited || member_weight(before));
}

void rebuild_review(struct rebuild *rebuild, struct draft *draft) {
    uint64_t now_ms = view_now_ms(rebuild->view);
    bool has_undecided = false;
    for (uint16_t i = 0; i < draft->base->member_count; i++) {
        has_undecided |= is_undecided(draft, i);
        if (!is_undecided(draft, i)) set_awaited(draft, i, false);
    }
    if (!has_undecided || (!draft->next && now_ms < rebuild->next_check_ms)) return;
    rebuild->next_check_ms = now_ms + REBUILD_CHECK_MS;
    enum outlook outlook = foresee_rebuild(rebuild->view, draft);
    for (uint16_t i = 0; i < draft->base->member_count; i++)
        if (is_undecided(draft, i))
            set_awaited(
                draft, i,
                outlook == REBUILD_IS_REFUSED ||
                    (outlook == REBUILD_EVICTS && rebuild_wait_left_ms(rebuild, i, now_ms)));
}
