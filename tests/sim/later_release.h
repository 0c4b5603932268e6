/* The control plane's traffic as a made-up later release would send it. Each function takes what an
 * agent sent, and replaces what `out` holds. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Adds keys of several types to every map. */
void later_release_grow(struct buffer *out, const void *data, size_t size);

/* Makes it a message of an unknown kind, or else of an unknown sort of traffic. */
void later_release_invent(struct buffer *out, const void *data, size_t size, bool is_known_traffic);
