/* What a cluster's node saves beside its items, so that its next boot can go on with its copies.
 *
 * To the cluster that restart is a pause. A copy that is still in the ring is resynced, and one
 * that is away catches up. The control plane decides whether the next boot may resume the saved
 * one, and only once; if not, the loaded items are dropped before anyone has seen them.
 *
 * No worker's thread may be running. Bytes that are loaded may hold anything. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

struct dataplane;

/* Each appends to `state`. The second returns false if the vnode's items are not worth saving. */
void saved_state_put_node(const struct dataplane *dataplane, struct buffer *state);
bool saved_state_put_vnode(const struct dataplane *dataplane, uint32_t vnode, struct buffer *state);

/* Before the first ring. Returns NULL, or why the state is refused, as in "is from another node".
 */
const char *saved_state_get_node(struct dataplane *dataplane, uint64_t node_id, const void *state,
                                 size_t size);

/* After that. On false the vnode's items must not be loaded. */
bool saved_state_get_vnode(struct dataplane *dataplane, uint32_t vnode, const void *state,
                           size_t size);

/* Once the store has the items and delayed flushes, or has been emptied after a failure. Returns
 * the boot to name to agent_resume, or 0. */
uint64_t saved_state_end_load(struct dataplane *dataplane, bool is_whole, uint64_t now_ms);
