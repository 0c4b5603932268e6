/* A backup's end of a vnode's stream: it applies what the vnode's one source sends, in order, and
 * refuses anything from an older primary or an older connection. */
#pragma once

#include "replication/vnode.h"

void backup_take_open(struct link *link, uint16_t number, struct opening opening);
void backup_take_record(struct link *link, const struct record *record, uint32_t keep);
void backup_take_flush(struct link *link, uint16_t number, struct flush_state flush);
void backup_take_settled(struct link *link, uint16_t number);

/* Acknowledges what has been applied, even if that is nothing. */
void backup_send_acks(struct link *link);
