/* Sends a batch's requests to the nodes that can serve them, and matches their replies. */
#pragma once

#include "replication/link/link_set.h"

/* The link for a read, to an in-sync copy: in this zone if there is one, and among those to one
 * that this turn already sends to, or else to each in turn. `retries` moves the choice on. NULL if
 * no copy can be asked now. */
struct link *forward_pick_reader(const struct link_set *links, uint32_t vnode, uint32_t retries);

/* The link to the primary of an owned vnode, or NULL if it cannot be asked now. */
struct link *forward_pick_primary(const struct link_set *links, uint32_t vnode);

/* Only inside an issue group. The job is finished later, never before the return. A write without
 * credit waits for it, in order of arrival. */
void forward_read(struct link *link, struct job *job, bool is_frugal);
void forward_write(struct link *link, struct job *job);

/* Outside an issue group: sends the waiting writes that now have credit. */
void forward_release(struct link *link);

/* False: the peer answered something that was not asked. */
bool forward_take_reply(struct link *link, const struct peer_reply *reply);

/* The value of a write that was sent with `keeps_value`, for the record that refers to it. It lasts
 * until the link's next message. False: there is no such write. */
bool forward_recall_value(struct link *link, uint64_t id, struct value *value);

/* Ends a write ahead of its reply, unless that has come or the write has been given up. */
void forward_take_tail_reply(struct link *link, const struct peer_reply *reply);

/* Takes back reads from a silent link, and fails what has passed its deadline. */
void forward_tick(const struct link_set *links, struct link *link);

/* The link is gone. Reads are tried again; a write may have run, so it fails. */
void forward_abandon(struct link *link);

/* Tells the vnode's other copies that this key was used. It may be dropped. */
void forward_touch_notice(const struct link_set *links, const struct key *key);
