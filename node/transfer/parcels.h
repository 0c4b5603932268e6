/* The parcels of transfer_message.h that a node is keeping. There are only a few, and one that the
 * tool has abandoned is soon dropped. Only the loop's thread may call. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <uv.h>

enum { MOST_PARCELS = 4 };

struct parcels {
    uv_timer_t sweeper;
    struct kept_parcel {
        uint64_t id;
        struct buffer bytes; /* empty while the place is free */
        bool is_idle;        /* since the last sweep */
    } all[MOST_PARCELS];
};

void parcels_init(struct parcels *parcels, uv_loop_t *loop);

/* The loop finishes the closing. */
void parcels_close(struct parcels *parcels);

/* NULL if there is none. Free the buffer to drop the parcel. */
struct buffer *parcels_find(struct parcels *parcels, uint64_t id);

/* An empty one, in place of any with this id. NULL if there are too many. */
struct buffer *parcels_open(struct parcels *parcels, uint64_t id);
