/* What a control or admin link carries after its handshake. Each frame (base/frame.h) holds a type
 * byte, a little-endian 32-bit id, and a body that the type gives a meaning. No I/O happens here.
 */
#pragma once

#include "base/frame.h"

enum { FRAME_BYTES = 4 << 20 }; /* the largest body */

/* These are wire numbers. A receiver skips a frame of any other type. */
enum control_frame_type {
    FRAME_MESSAGE = 0,  /* for the agent */
    FRAME_QUESTION = 1, /* from the dialler */
    FRAME_ANSWER = 2,   /* with the question's id */
    FRAME_DECLINED = 3, /* likewise: the question is too large, or too many are open */
};

struct control_frame {
    uint8_t type;
    uint32_t id;
    const void *body;
    size_t size;
};

void control_frame_put(struct buffer *out, const struct control_frame *frame);

enum control_frame_status { CONTROL_FRAME_TAKEN, CONTROL_FRAME_PARTIAL, CONTROL_FRAME_INVALID };

/* Consumes `in`, which may hold anything, up to the end of the next frame of a known type. Its body
 * lasts until `in` is added to or freed. */
enum control_frame_status control_frame_take(struct buffer *in, struct control_frame *frame);
