#include "ring/control/rebuild.h"

#include "ring/control/timers.h"
#include "ring/placement/plan.h"

/* As restarted members return one by one, copies move between the others too, and each is made
 * before it is dropped. So standing in for them must leave room. */
enum { RESTART_FILL_PERCENT = 75 };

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

/* A copy that is being filled may take no memory yet, so it counts as still to come. */
static uint32_t count_held(const struct cluster_map *map, uint16_t index) {
    return index < map->member_count ? map->counts[index].in_sync : 0;
}

/* Keys are hashed, so all vnodes are about the same size. */
static double bytes_per_copy(const struct view *view, const struct draft *draft) {
    double bytes = 0;
    double copies = 0;
    for (uint16_t i = 0; i < draft->base->member_count; i++) {
        const struct memory_use *memory = memory_of(view, &draft->base->members[i]);
        if (!memory || !count_held(draft->base, i)) continue;
        bytes += (double)memory->used_bytes;
        copies += count_held(draft->base, i);
    }
    return copies > 0 ? bytes / copies : 0;
}

enum outlook { REBUILD_FITS, REBUILD_EVICTS, REBUILD_IS_REFUSED };

static bool has_last_copy_away(const struct cluster_map *map) {
    for (uint32_t vnode = 0; vnode < map->settings.vnodes; vnode++)
        if (away_copies_have_last(&map->away[vnode])) return true;
    return false;
}

/* Whether the member goes down in this draft, and may return with all that is known of what some
 * last copy has missed. That copy waits for it only while it is awaited. */
static bool takes_a_link_away(const struct draft *draft, uint16_t index) {
    const struct cluster_map *base = draft->base;
    const struct member *next = draft_newest(draft)->members;
    if (!base->members[index].up_since || next[index].up_since ||
        !member_may_catch_up(&next[index]))
        return false;
    for (uint32_t vnode = 0; vnode < base->settings.vnodes; vnode++) {
        const struct away_copies *away = &base->away[vnode];
        const struct away_copy *own = away_copies_find(away, index);
        for (uint32_t i = 0; own && own->is_last && i < away->count; i++)
            if (away->copies[i].depth > own->depth) return true;
        const struct placement *placement = &base->placements[vnode];
        const struct ring_copy *held = placement_find(placement, index);
        bool is_lost = held && held->in_sync && away_copies_have_last(away);
        for (uint32_t i = 0; is_lost && i < placement->count; i++)
            is_lost = !placement->copies[i].in_sync || !next[placement->copies[i].member].up_since;
        if (is_lost) return true;
    }
    return false;
}

/* Whether an absent member is only being restarted, and has its items in a file: it was told to
 * stop, or has not run since this node's own start. */
static bool has_restarting_member(const struct view *view, const struct cluster_map *map) {
    for (const struct member *member = map->members; member < map->members + map->member_count;
         member++)
        if (member->profile.saves_items && member_may_catch_up(member) &&
            (member->leaving || !view_peer(view, member->node_id)))
            return true;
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
    bool is_restart = has_restarting_member(view, trial);
    double usable = is_restart ? RESTART_FILL_PERCENT / 100.0 : 1;
    for (uint16_t i = 0; i < trial->member_count; i++) {
        const struct memory_use *memory = memory_of(view, &trial->members[i]);
        uint32_t held = count_held(draft->base, i);
        if (planned[i] <= held) continue;
        /* One that has yet to tell of its memory may have filled it from its file. */
        if (!memory && is_restart) outlook = MAX_OF(outlook, REBUILD_EVICTS);
        if (!memory) continue;
        double fullness = ((double)memory->used_bytes + ((planned[i] - held) * copy_bytes)) /
                          (double)memory->limit_bytes;
        if (fullness > usable) outlook = MAX_OF(outlook, REBUILD_EVICTS);
        if (fullness > 1 && memory->never_evicts) outlook = REBUILD_IS_REFUSED;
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
           (before->is_awaited || member_weight(before) || takes_a_link_away(draft, index));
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
    for (uint16_t i = 0; i < draft->base->member_count; i++) {
        if (!is_undecided(draft, i)) continue;
        bool would_lose = outlook == REBUILD_EVICTS || takes_a_link_away(draft, i);
        set_awaited(draft, i,
                    outlook == REBUILD_IS_REFUSED ||
                        (would_lose && rebuild_wait_left_ms(rebuild, i, now_ms)));
    }
}
