/* A ring as a gateway is told it: a map (base/fields.h) of what routing a request needs. That is
 * the settings, the members, and who holds each vnode in the current epoch. */
#pragma once

#include "ring/placement/ring.h"

void ring_put(struct buffer *out, const struct ring *ring);

/* The bytes may hold anything; NULL if they are no ring. The result is held once and settled. It
 * has no `self`, and its terms and replica epochs are 0. */
struct ring *ring_decode(const void *data, size_t size);
