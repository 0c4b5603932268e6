/* A link, with what each end must remember of the requests that are forwarded over it. */
#pragma once

#include "replication/copies/copy_link.h"

/* A request that the peer has not answered, or that is behind one such. */
struct forwarded {
    struct job *job;   /* NULL once the job has ended */
    struct blob *loan; /* of a large value; see loan.h */
    uint32_t bytes;    /* 0 once answered */
    uint8_t credit;    /* the kind that those bytes use */
    bool keeps_value;  /* the peer may still send a record that refers to the loan */
};

struct forwarder {
    ARRAY_OF(struct forwarded) sent;
    uint64_t first_id; /* of `sent` */
    struct credit credit;
    struct job_queue queued;         /* writes that wait for that credit, oldest first */
    const struct batch *last_writer; /* whose write was the last to be sent or queued, */
    uint32_t last_writer_group;      /* in which issue group, */
    bool last_writer_waits;          /* and whether it was queued */
};

struct request_receiver {
    struct request_server *server;
    uint64_t next_id;
    size_t frame_reply_bytes;
    bool frame_retries; /* one write of the frame had no memory to wait in, so none after it runs */
};

struct request_link {
    struct copy_link copies;
    struct forwarder forwarder;
    struct request_receiver receiver;
};

static inline struct request_link *request_link_of(const struct link *link) {
    return CONTAINER_OF(copy_link_of(link), struct request_link, copies);
}

static inline struct forwarder *forwarder_of(const struct link *link) {
    return &request_link_of(link)->forwarder;
}

static inline void request_link_free(struct request_link *link) {
    ARRAY_FOR_EACH (place, &link->forwarder.sent) blob_drop(place->loan);
    array_free(&link->forwarder.sent);
    copy_link_free(&link->copies);
}
