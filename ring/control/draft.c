#include "ring/control/draft.h"

#include "base/state_machine.h"

enum member_state { MEMBER_UNUSED, MEMBER_DOWN, MEMBER_UP, MEMBER_BENCHED };

static const state_set member_moves[] = {
    [MEMBER_UNUSED] = STATE(MEMBER_UP),
    [MEMBER_DOWN] = STATE(MEMBER_UP) | STATE(MEMBER_UNUSED),
    [MEMBER_UP] = STATE(MEMBER_DOWN) | STATE(MEMBER_BENCHED),
    [MEMBER_BENCHED] = STATE(MEMBER_DOWN) | STATE(MEMBER_UP),
};

struct cluster_map *draft_edit(struct draft *draft) {
    if (!draft->next) {
        draft->next = cluster_map_copy(draft->base);
        draft->next->epoch++;
    }
    return draft->next;
}

static enum member_state state_of(const struct cluster_map *map, uint16_t index) {
    if (index >= map->member_count || !map->members[index].node_id) return MEMBER_UNUSED;
    if (!map->members[index].up_since) return MEMBER_DOWN;
    return map->members[index].benched ? MEMBER_BENCHED : MEMBER_UP;
}

void draft_check_moves(const struct draft *draft) {
    const struct cluster_map *next = draft_newest(draft);
    CHECK(cluster_map_may_follow(draft->base, next));
    for (uint16_t i = 0; i < next->member_count; i++) {
        enum member_state from = state_of(draft->base, i);
        if (state_of(next, i) != from) STATE_CHECK_MOVE(member_moves, from, state_of(next, i));
    }
}
