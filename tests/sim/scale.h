/* Measures the control plane of a large cluster: real agents, with no stores or workers. */
#pragma once

#include "tests/sim/world.h"

enum { SCALE_LEAST_NODES = 8 }; /* so that some do not vote */

/* Sent by one node in a second, while nothing changes. */
struct traffic {
    double bytes, sends;
};

struct scale_report {
    char failure[sizeof((struct world *)0)->failure];
    double founding_s;
    struct traffic non_voter, voter, leader;
    double kill_s, silence_s; /* until a ring shows the node as down: the mean of a few */
    uint32_t false_verdicts;  /* live nodes marked down, in a minute with 5% of packets lost */
};

/* Unless `with_faults`, it stops once it knows the traffic. */
struct scale_report scale_measure(uint32_t nodes, uint32_t vnodes, bool with_faults);

/* Returns an exit status. */
int scale_print(uint32_t nodes);
