/* Sends a session's requests to the nodes that can serve them, and matches their replies. */
#pragma once

#include "replication/link.h"

/* The link for a read: to an in-sync copy, and to one that this turn already writes to if there is
 * one. `bounces` moves the choice on. NULL if no copy can be asked now. */
struct link *forward_pick_reader(const struct lane *lane, uint32_t vnode, uint32_t bounces);

/* The link to a member, or NULL if it is missing, silent or out of credit. */
struct link *forward_pick_member(const struct lane *lane, uint32_t member);

/* The job comes back through session_take_back or session_take_reply, never before the return. */
void forward_send(struct link *link, struct job *job);

/* False: the peer answered something that was not asked. */
bool forward_take_reply(struct link *link, const struct reply *reply);

/* Takes back reads from a silent link, and fails what has passed its deadline. */
void forward_tick(struct link *link);

/* The link is gone. Reads are tried again; a write may have run, so it fails. */
void forward_abandon(struct link *link);

/* Tells the vnode's other copies that this key was used. It may be dropped. */
void forward_hint(struct lane *lane, const struct key *key);
