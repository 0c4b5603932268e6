/* Serves the requests that a peer or a gateway forwards. They are never forwarded again: what
 * cannot be served here is sent back, to be retried. */
#pragma once

#include "replication/copies/primary.h"
#include "replication/dispatch/request_link.h"

/* Set `primary`, and zero the rest. */
struct request_server {
    struct primary *primary;
    struct job_queue parked; /* reads; see jobs_unpark */
    struct job_queue spare_jobs;
    ARRAY_OF(struct job *) all_jobs;
};

/* Frees the jobs that it keeps for reuse. */
void serve_free_spares(struct request_server *server);

void serve_free(struct request_server *server);

/* The link's requests from here on are of another batch. */
static inline void serve_start_frame(struct link *link) {
    request_link_of(link)->receiver.frame_reply_bytes = 0;
    request_link_of(link)->receiver.frame_retries = false;
}

void serve_read(struct request_server *server, struct link *link, const struct request *request,
                const struct request_terms *terms);
void serve_write(struct request_server *server, struct link *link, const struct request *request,
                 const struct request_terms *terms);
void serve_touch_notice(const struct worker_core *core, const struct key *key);
