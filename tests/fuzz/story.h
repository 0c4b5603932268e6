/* A recording of real agents, for the fuzzers of the control plane.
 *
 * In the story three nodes found a cluster, a fourth joins, one leaves and one dies. Agents are
 * deterministic, so replaying the start of one node's part brings a new agent to any state that it
 * was in: founding, following, leading or leaving. The fuzzer's input then goes on from there.
 *
 * Checksums in an input are put right first, or no mutation would get past them. */
#pragma once

#include "tests/fuzz/script.h"

enum story_step { STORY_PACKET, STORY_MESSAGE, STORY_WAIT, STORY_LEAVE, STORY_STEP_COUNT };

/* Records the story, and makes seeds of the steps of one kind, or of the saved states. */
void story_seed_steps(enum story_step kind);
void story_seed_states(void);

/* The input is a node, a place in its part, and a script. Steps of `skipped` kind are ignored. */
void story_continue(const uint8_t *data, size_t size, enum story_step skipped);

/* Starts a node from this state, if the agent takes it, and lets it run alone. */
void story_restart(const uint8_t *data, size_t size);
