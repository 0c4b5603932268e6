/* A short cut for the reply to a forwarded write, when its vnode has two copies in sync. It is the
 * tail's reply of chain replication.
 *
 *     origin --request--> primary --record, tail request--> backup --tail reply--> origin
 *
 * Once the only backup has applied the record, every copy has it, so the backup tells the origin
 * the result, which may be itself. Its acknowledgement and the primary's own reply still follow,
 * but nobody waits for them, so they leave with other output or at the next tick. A tail reply can
 * thus be dropped anywhere, at the cost of two ticks. */
#pragma once

#include "replication/copies/copy_set.h"

/* As the origin: whether the backup could answer a write to this owned vnode. */
bool tail_reply_is_possible(const struct link_set *links, uint32_t number);

/* As the backup, and as the origin again. */
void tail_reply_pass_on(const struct copy_set *copies, struct link *link, uint16_t number,
                        const struct tail_reply *tail);
void tail_reply_take(const struct link_set *links, uint16_t number, const struct tail_reply *tail);
