/* Questions that this node has put to all the others, and the replies so far. They travel on the
 * control connections. Only the loop's thread may call. */
#pragma once

#include "node/cluster/cluster.h"
#include "node/peer/control_conns.h"

enum { QUERIES_OPEN = 256 }; /* one more is over at once, with nobody answering */

struct query;

/* Set the first two fields, and zero the rest. */
struct queries {
    uv_loop_t *loop;
    struct control_conns *control_conns;
    LIST_HEAD(, query) open;
    size_t count;
    uint32_t last_id;
};

/* As cluster_ask_others, to the nodes in `status`. */
void queries_begin(struct queries *queries, const struct cluster_status *status,
                   const struct buffer *request, uint32_t timeout_ms, cluster_replies_fn *done,
                   void *context);

/* What the control_conns report. */
void queries_receive(struct queries *queries, const struct address *from,
                     const struct control_frame *frame);
void queries_lose(struct queries *queries, const struct address *to);

/* Ends each with the replies that it has. */
void queries_end_all(struct queries *queries);
