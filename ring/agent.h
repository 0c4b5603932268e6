/* One node's control plane: gossip, Raft and leases wired together, with no I/O.
 *
 * The program and the simulator both drive it. One thread calls it, never from inside one of its
 * own callbacks. `now_ms` is the workers' clock. Bytes passed either way last only for the call,
 * and received bytes may hold anything. */
#pragma once

#include "ring/control/host.h"
#include "ring/control/status.h"

struct agent;

/* `saved` is the last state saved, or empty on a first start. If it cannot be used, the result is
 * NULL and `error` says why. Callbacks begin with the first agent_tick. */
struct agent *agent_create(const struct agent_config *config, const struct agent_host *host,
                           const void *saved, size_t saved_size, uint64_t now_ms,
                           const char **error);
void agent_destroy(struct agent *agent);

/* Before the first tick: this boot has loaded the copies that that one saved. */
void agent_resume(struct agent *agent, uint64_t boot_id);

/* Runs what is due, and returns when to call again. Also call it after any of the events below. */
uint64_t agent_tick(struct agent *agent, uint64_t now_ms);

/* What the --join names resolve to now, perhaps with this node's own address. Until each has been
 * looked up once, well or not, founding waits, for up to 10 s. */
void agent_set_seeds(struct agent *agent, const struct address *seeds, size_t count,
                     bool all_tried);

/* Peers reach this node at another address from now on. */
void agent_set_address(struct agent *agent, const struct address *address, uint64_t now_ms);

/* Something at this peer address answers but cannot be talked to. That counts at a silent
 * member's or --join address, or anywhere while some member's address is unknown. The agent sends
 * to those now and then, so that the host meets the obstacle again for as long as it lasts.
 * Meanwhile it neither founds nor recovers a cluster. */
void agent_note_obstacle(struct agent *agent, const struct address *peer, enum obstacle obstacle,
                         uint64_t now_ms);

void agent_receive_packet(struct agent *agent, const void *data, size_t size, uint64_t now_ms);
void agent_receive_message(struct agent *agent, const void *data, size_t size, uint64_t now_ms);

/* The stream to `to` was open and the far end closed or reset it; the host then redials at once. */
void agent_stream_reset(struct agent *agent, const struct address *to, uint64_t now_ms);

/* Dialling `to` was refused: the host is there and nothing listens. */
void agent_stream_refused(struct agent *agent, const struct address *to, uint64_t now_ms);

/* After a failed save the agent sends nothing that depends on it, and saves again later. Telling
 * the operator is up to the host. */
void agent_saved(struct agent *agent, bool ok, uint64_t now_ms);

/* From dataplane_take_report. */
void agent_report_data(struct agent *agent, const struct data_report *report, uint64_t now_ms);

/* A few times a second. The leader decides by it whether lost copies can be rebuilt at once. */
void agent_report_memory(struct agent *agent, struct memory_use memory);

/* Starts handing this node's copies and vote to the others, ahead of an exit. */
void agent_leave(struct agent *agent, uint64_t now_ms);

/* Whether the process should now exit: the hand-over is done, or there is nobody to take it. */
bool agent_has_left(const struct agent *agent);

/* Why this node cannot be in the cluster and should exit with an error, or NULL. */
const char *agent_fatal_error(const struct agent *agent);

/* This node's view, which needs no quorum. Release it with free(). */
struct cluster_status *agent_read_status(const struct agent *agent, uint64_t now_ms);

/* Takes an operator's command and keeps passing it to the leader for a while; the status shows when
 * it has happened. Returns NULL, or why it is refused, which lasts until the next command. */
const char *agent_give_command(struct agent *agent, const struct admin_command *command,
                               uint64_t now_ms);
