#include "tests/unit/ring/history.h"

#include "ring/policy.h"
#include "tests/unit/unit.h"

#include <stdio.h>

struct layout *history_draft(const struct ledger *ledger) {
    struct layout *draft = layout_copy(ledger->current);
    draft->epoch++;
    return draft;
}

void history_add_member(struct layout *draft, char zone) {
    uint16_t index = layout_grow(draft);
    struct member *member = &draft->members[index];
    *member = (struct member){.node_id = index + 1U,
                              .boot_id = index + 100U,
                              .profile = {.weight = 64, .workers = 1},
                              .up_since = draft->epoch};
    (void)snprintf(member->profile.name, sizeof member->profile.name, "n%u", index);
    if (zone != '-') member->profile.zone[0] = zone;
}

void history_fill(struct layout *draft) {
    for (uint16_t vnode = 0; vnode < (uint16_t)HISTORY_VNODES; vnode++) {
        const struct placement *placement = &draft->placements[vnode];
        for (uint32_t i = 1; i < placement->count; i++) {
            const struct ring_copy *copy = &placement->copies[i];
            struct fill_report fill = {placement->reign, copy->since, vnode, copy->member};
            policy_accept_fill(draft, &fill, placement->copies[0].member);
        }
    }
}

static void apply(struct ledger *ledger, struct buffer *command) {
    assert_true(ledger_apply(ledger, buffer_data(command), buffer_size(command)));
    buffer_free(command);
}

void history_open(struct ledger *ledger, struct layout *draft) {
    policy_plan(draft);
    policy_place(ledger->current, draft);
    struct buffer command = {0};
    ledger_put_open(&command, ledger, draft);
    apply(ledger, &command);
    layout_destroy(draft);
}

void history_settle(struct ledger *ledger) {
    struct buffer command = {0};
    ledger_put_settle(&command, ledger);
    apply(ledger, &command);
}

void history_heal(struct ledger *ledger) {
    if (ledger->previous) history_settle(ledger);
    for (int epochs = 0; ledger->current->misplaced; epochs++) {
        assert_true(epochs < 12);
        struct layout *draft = history_draft(ledger);
        history_fill(draft);
        history_open(ledger, draft);
        history_settle(ledger);
    }
}

struct ledger history_found(const char *zones, uint32_t copies) {
    struct cluster_settings settings = {HISTORY_VNODES, copies, 1 << 20, {'{', '}'}};
    struct ledger ledger = {.current = layout_create(&settings)};
    ledger.current->voters = (struct voters){1, {1}};
    struct layout *draft = history_draft(&ledger);
    while (*zones) history_add_member(draft, *zones++);
    history_open(&ledger, draft);
    history_heal(&ledger);
    return ledger;
}
