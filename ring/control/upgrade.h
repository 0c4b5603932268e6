/* When the leader turns on the features that every member has come to know: an hour later, so that
 * the upgrade can still be rolled back, or at an operator's command. */
#pragma once

#include "ring/control/draft.h"
#include "ring/control/status.h"
#include "ring/control/view.h"

/* Set `view`, and zero the rest. */
struct upgrade {
    const struct view *view;
    uint32_t common_level;    /* that every member knows */
    uint64_t common_since_ms; /* when that last changed */
};

/* Every node calls it after each new map, so that a new leader knows how long the wait has been. */
void upgrade_follow_map(struct upgrade *upgrade);

/* Call it after the draft has admitted its members. */
void upgrade_review(const struct upgrade *upgrade, struct draft *draft);

/* Fills in the status's upgrade. Only with a map. */
void upgrade_report(const struct upgrade *upgrade, struct cluster_status *status, uint64_t now_ms);
