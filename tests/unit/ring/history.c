#include "tests/unit/ring/history.h"

#include "ring/placement/plan.h"
#include "ring/placement/policy.h"
#include "tests/unit/unit.h"

#include <stdio.h>

struct cluster_map *history_draft(const struct fsm *fsm) {
    struct cluster_map *draft = cluster_map_copy(fsm->current);
    draft->epoch++;
    return draft;
}

void history_add_member(struct cluster_map *draft, char zone) {
    uint16_t index = cluster_map_grow(draft);
    struct member *member = &draft->members[index];
    *member = (struct member){.node_id = index + 1U,
                              .boot_id = index + 100U,
                              .profile = {.weight = 64, .workers = 1},
                              .up_since = draft->epoch};
    (void)snprintf(member->profile.name, sizeof member->profile.name, "n%u", index);
    if (zone != '-') member->profile.zone[0] = zone;
}

void history_fill(struct cluster_map *draft) {
    for (uint16_t vnode = 0; vnode < (uint16_t)HISTORY_VNODES; vnode++) {
        const struct placement *placement = &draft->placements[vnode];
        for (uint32_t i = 1; i < placement->count; i++) {
            const struct ring_copy *copy = &placement->copies[i];
            struct fill_report fill = {placement->primary_term, copy->replica_epoch, vnode,
                                       copy->member};
            policy_accept_fill(draft, &fill, placement->copies[0].member);
        }
    }
}

static void apply(struct fsm *fsm, struct buffer *command) {
    assert_int_equal(fsm_apply(fsm, buffer_data(command), buffer_size(command)), FSM_APPLIED);
    buffer_free(command);
}

void history_open(struct fsm *fsm, struct cluster_map *draft) {
    plan_update(fsm->current, draft);
    policy_place(fsm->current, draft);
    struct buffer command = {0};
    fsm_put_open(&command, fsm, draft);
    apply(fsm, &command);
    cluster_map_destroy(draft);
}

void history_settle(struct fsm *fsm) {
    struct buffer command = {0};
    fsm_put_settle(&command, fsm);
    apply(fsm, &command);
}

void history_heal(struct fsm *fsm) {
    if (fsm->previous) history_settle(fsm);
    for (int epochs = 0; fsm->current->misplaced; epochs++) {
        assert_true(epochs < 12);
        struct cluster_map *draft = history_draft(fsm);
        history_fill(draft);
        history_open(fsm, draft);
        history_settle(fsm);
    }
}

struct fsm history_found(const char *zones, uint32_t copies) {
    struct cluster_settings settings = {HISTORY_VNODES, copies, 1 << 20, {'{', '}'}};
    struct fsm fsm = {.current = cluster_map_create(&settings)};
    fsm.current->voters = (struct voter_set){1, {1}};
    struct cluster_map *draft = history_draft(&fsm);
    while (*zones) history_add_member(draft, *zones++);
    history_open(&fsm, draft);
    history_heal(&fsm);
    return fsm;
}
