/* A backup's end of a vnode's stream: it applies what the vnode's one source sends, in order, and
 * refuses anything from an older primary or an older connection. */
#pragma once

#include "replication/copies/copy_set.h"

void backup_take_open(struct copy_set *copies, struct link *link, uint16_t number,
                      const struct opening *opening);
void backup_take_record(struct copy_set *copies, struct link *link, struct record *record,
                        struct record_terms terms);
void backup_take_flush(struct copy_set *copies, struct link *link, uint16_t number,
                       struct flush_state flush, bool ends_fill);
void backup_take_committed(struct copy_set *copies, const struct link *link, uint16_t number);
void backup_take_notes(struct copy_set *copies, const struct link *link, uint16_t number,
                       const struct notes_update *update);
void backup_take_in_sync(struct copy_set *copies, const struct link *link, uint16_t number,
                         const struct in_sync_set *set);
void backup_take_away_copy(struct copy_set *copies, const struct link *link, uint16_t number,
                           struct sibling away);
void backup_take_missed_key(struct copy_set *copies, const struct link *link,
                            const struct key *key);

/* Acknowledges what has been applied, even if that is nothing. */
void backup_send_acks(struct link *link);

/* Tells the far end if this node's room_flags have changed. */
void backup_tell_room(struct link *link);

/* Once a turn: lets fills come again once the store has packed what came. Returns when to call. */
uint64_t backup_resume_fills(const struct link_set *links);
