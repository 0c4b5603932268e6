/* Serves the requests that a peer forwards. They are never forwarded again, only bounced. */
#pragma once

#include "replication/link.h"

/* The requests from here on are of another batch. */
static inline void serve_start_frame(struct link *link) {
    link->frame_reply_bytes = 0;
    link->frame_bounces = false;
}

void serve_read(struct link *link, const struct request *request, const struct terms *terms);
void serve_write(struct link *link, const struct request *request, const struct terms *terms);
void serve_touch_notice(struct dataplane_worker *lane, const struct key *key);

/* Makes a peer's key and value last as long as the job. False if memory is short: bounce it. */
bool serve_keep_request(struct job *job);

/* Replies to a peer's write that has ended, and frees its job. */
void serve_take_back(struct job *job);

void serve_free_jobs(struct dataplane_worker *lane);
