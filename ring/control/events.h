/* The log lines that tell an operator what has happened to the cluster, and why. */
#pragma once

#include "ring/control/leasing.h"

/* What has been logged, so that it is not logged again. Set `view`, and zero the rest. */
struct logged_events {
    const struct view *view;
    bool was_up, was_ok, lacked_quorum;
    uint64_t leader_id;
    uint64_t next_advice_ms, witness_advice_ms;
};

/* Call it as each epoch opens. Those from before this boot came up are history, and are skipped. */
void events_log_epoch(const struct logged_events *events);

/* Only with a map. */
void events_review(struct logged_events *events, const struct leasing *leasing);
