/* Questions that this node has put to all the others, and the replies so far. They travel on the
 * control streams. Only the loop's thread may call. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/peer/control_conns.h"

enum { SURVEYS_OPEN = 256 }; /* one more is over at once, with nobody answering */

struct survey;

/* Set the first two fields, and zero the rest. */
struct surveys {
    uv_loop_t *loop;
    struct streams *streams;
    LIST_HEAD(, survey) open;
    size_t count;
    uint32_t last_id;
};

/* As cluster_ask_others, to the nodes in `status`. */
void surveys_begin(struct surveys *surveys, const struct cluster_status *status,
                   const struct buffer *request, uint32_t timeout_ms, cluster_replies_fn *done,
                   void *context);

/* What the streams report. */
void surveys_receive(struct surveys *surveys, const struct address *from,
                     const struct frame *frame);
void surveys_lose(struct surveys *surveys, const struct address *to);

/* Ends each with the replies that it has. */
void surveys_end_all(struct surveys *surveys);
