/* Gateways: machines past the world's nodes, which run workers and no agent. */
#pragma once

#include "tests/sim/process.h"

static inline struct node *gateway_at(struct world *world, uint32_t index) {
    return &world->nodes[world->config.nodes + index];
}

/* Has a gateway's control thread take the ring of some node that it can reach, now and then. */
void gateway_start_watching(struct process *process);

/* From now on, the world's gateways start, hang and die at random. */
void gateways_churn(struct world *world);
