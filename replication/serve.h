/* Serves the requests that a peer forwards. They are never forwarded again, only bounced. */
#pragma once

#include "replication/link.h"

void serve_read(struct link *link, const struct request *request);
void serve_write(struct link *link, const struct request *request, uint32_t ticket);
void serve_hint(struct lane *lane, const struct key *key);

/* Replies to a peer's write that has ended, and frees its job. */
void serve_take_back(struct job *job);

void serve_free_jobs(struct lane *lane);
