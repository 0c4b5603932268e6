/* One seed's story: a random cluster under random traffic meets a few rounds of trouble.
 *
 * Each seed allows only some kinds of fault, so that no kind is drowned by the others. After each
 * round the cluster must heal. Some seeds have little memory and disk tiers, whose faults come at
 * any time and excuse no failed request. A round is one of:
 *
 * - planned: joins, leaves, rolling restarts, drains and copy changes. No request may fail.
 * - bounded: faults on fewer nodes than there are copies, or on one zone, sparing most voters.
 *   Nothing may be lost, and after one simple fault no read may fail.
 * - wild: anything, anywhere, at once. Only the promises without conditions hold.
 * - restore: nodes start again from older copies of their directories, while one runs on.
 * - disaster: every node restarts, most lose their disks, or quorum is lost for good. */
#pragma once

#include "tests/sim/world.h"

struct outcome {
    char failure[sizeof((struct world *)0)->failure]; /* empty if every promise held */
    uint64_t fingerprint, event_count, duration_ns;
};

/* `trace` may be NULL. */
struct outcome swarm_run(uint64_t seed, FILE *trace);
