/* Traffic as a made-up later release would send it. A function with `data` takes what an agent
 * sent, and replaces what `out` holds. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Adds keys of several types to every map. */
void later_release_grow(struct buffer *out, const void *data, size_t size);

/* Makes it a message of an unknown kind, or else of an unknown sort of traffic. */
void later_release_invent(struct buffer *out, const void *data, size_t size, bool is_known_traffic);

struct link;

/* Adds to a data link a message of an unknown kind, and a known one that has
 * unknown fields and a value. */
void later_release_interject(struct link *link);
