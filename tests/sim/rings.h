/* Holds every published ring to what ring/placement/ring.h says, and to what the other nodes
 * published. */
#pragma once

#include "tests/sim/process.h"

struct rings *rings_create(struct world *world);
void rings_destroy(struct rings *rings);

/* Call it before `ring` becomes the process's own. */
void rings_check(struct process *process, struct ring *ring);

/* Whatever a lease covers, its holder's workers must have applied every epoch that has settled. */
void rings_check_lease(const struct process *process);

/* Whether the vnode has started again empty, or the cluster re-formed, after this epoch. */
bool rings_emptied_since(const struct rings *rings, uint32_t vnode, uint64_t cluster_id,
                         uint32_t epoch);

/* Whether any vnode has started again empty after this time. */
bool rings_emptied_after(const struct rings *rings, uint64_t at_ns);

/* How often an epoch has marked a member as down, or given its index to another boot. */
uint32_t rings_count_verdicts(const struct rings *rings);

/* How often an epoch has opened or settled. */
uint32_t rings_count_changes(const struct rings *rings);

/* Posts this event whenever a node is the first to publish an epoch, or to see it settled. */
void rings_after_each_epoch(struct rings *rings, event_handler *handler, void *subject);

/* The machine that runs, or ran, a ring's member; NULL if that boot never saw itself in a ring. */
struct node *rings_find_node(const struct rings *rings, const struct ring_member *member);
