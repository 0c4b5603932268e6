/* Things that go wrong for a while. Crashes are in process.h.
 *
 * Lower the world's `service` first, or distrust the node, if clients may rightly suffer. */
#pragma once

#include "tests/sim/process.h"

/* SIGSTOP: no thread runs, while the clock and the kernel do. Its clients are no longer trusted. */
void fault_pause(struct node *node, uint64_t duration_ns);

/* One thread stops: a worker, or the agent. */
void fault_wedge(struct thread *thread, uint64_t duration_ns);

/* Every worker stops, while the agent goes on. */
void fault_wedge_workers(struct node *node, uint64_t duration_ns);

void fault_cut_one_way(struct node *from, struct node *to, uint64_t duration_ns);
void fault_cut(struct node *a, struct node *b, uint64_t duration_ns);

/* Ends a cut early, both ways. */
void fault_mend(struct node *a, struct node *b);

/* Cuts the node off from all others. Its clients are no longer trusted. */
void fault_isolate(struct node *node, uint64_t duration_ns);

void fault_reset_links(struct node *node, uint32_t percent);

/* A firewall resets the running node's connections, and refuses new ones. Datagrams pass. */
void fault_refuse_links(struct node *node, uint64_t duration_ns);

void fault_stall_links(struct node *node, uint32_t percent, uint64_t duration_ns);
void fault_degrade_network(struct world *world, uint32_t loss_percent, uint64_t delay_ns,
                           uint64_t duration_ns);
void fault_slow_disk(struct node *node, uint64_t duration_ns);
void fault_fail_disk(struct node *node, uint64_t duration_ns);
void fault_hang_disk(struct node *node, uint64_t duration_ns);

/* Its datagrams pass neither way. Its clients are no longer trusted. */
void fault_block_udp(struct node *node, uint64_t duration_ns);

/* The running machine gets another address, and so loses its connections. */
void fault_move(struct node *node);

/* Copies the data directory as it is now, for fault_restore_disk. */
void fault_back_up_disk(struct node *node);

/* Only while it is stopped. */
void fault_lose_disk(struct node *node);
void fault_restore_disk(struct node *node);
