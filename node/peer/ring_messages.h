/* What a ring link carries: a gateway's questions and a node's answers, each a map (base/fields.h)
 * in a control frame. No I/O happens here.
 *
 * The gateway asks again as soon as it is answered. The node holds a question until it has a ring
 * that it has not sent on this link, or until its next beat. So a new ring arrives at once, each
 * end notices the other's silence, and a gateway that hangs is owed nothing. */
#pragma once

#include "ring/placement/settings.h"

enum { RING_QUESTION_BYTES = 4096 }; /* the largest */

/* What a gateway's clients have done, so that the cluster's figures can include them. */
struct gateway_traffic {
    uint64_t get_hits, get_misses, cmd_set;
};

/* A question holds the traffic since the last one, on whichever link. */
void ring_question_put(struct buffer *out, const struct gateway_traffic *traffic);
bool ring_question_decode(const void *data, size_t size, struct gateway_traffic *traffic);

struct ring_answer {
    bool has_lease; /* so the node is in touch with a quorum, and its ring is recent */
    bool is_whole;  /* it sees the cluster in state ok */
    char leader[NODE_NAME_BYTES];
    const char *ring; /* from ring_put; empty if there is none, or no new one */
    size_t ring_size;
};

void ring_answer_put(struct buffer *out, const struct ring_answer *answer);

/* `ring` points into `data`. */
bool ring_answer_decode(const void *data, size_t size, struct ring_answer *answer);
