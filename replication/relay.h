/* A short cut for the reply to a forwarded write, when its vnode has two copies in sync.
 *
 *     origin --request--> primary --record, relay--> backup --relayed--> origin
 *
 * Once the only backup has applied the record, every copy has it, so the backup tells the origin
 * the result, which may be itself. Its acknowledgement and the primary's own reply still follow,
 * but nobody waits for them, so they leave with other output or at the next tick. A relay can thus
 * be dropped anywhere, at the cost of two ticks. */
#pragma once

#include "replication/vnode.h"

/* As the origin: the ticket to send with a write on this link, or 0 for an ordinary reply. */
uint32_t relay_choose_ticket(const struct link *link, uint32_t number);

/* As the primary, straight after streaming a peer's write. Clears the job's ticket if the result
 * cannot go this way. */
void relay_offer(const struct vnode *vnode, struct job *job);

/* As the backup, and as the origin again. */
void relay_pass_on(struct link *link, uint16_t number, const struct relay *relay);
void relay_take(struct dataplane_worker *lane, uint16_t number, const struct relay *relay);
