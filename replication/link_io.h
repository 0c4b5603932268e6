/* What a host calls for a data link's connection. dataplane.h gives the rules for threads and time.
 */
#pragma once

#include "base/outbox.h"
#include "replication/core/config.h"

struct dataplane_worker;

/* Adopts a connection that a peer dialled. NULL if no such link is expected: the host closes it. */
struct link *link_accept(struct dataplane_worker *worker, void *connection,
                         const struct link_identity *identity, uint64_t now_ms);

/* The host reads from the connection onto the end of link_inbox, then calls link_receive, which may
 * hang up. Never stop reading a link: credit bounds what a peer sends. link_wants says how many
 * more bytes the frame in progress needs, as a hint for sizing the read. */
struct buffer *link_inbox(struct link *link);
size_t link_wants(const struct link *link);
void link_receive(struct link *link, uint64_t now_ms);
struct outbox *link_outbox(struct link *link);

/* The connection failed or ended. The link is gone on return, with no call to `hang_up`. */
void link_closed(struct link *link, uint64_t now_ms);
