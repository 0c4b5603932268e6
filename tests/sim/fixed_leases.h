/* Packets as they are to a release whose leases all have the longest length. It names no length,
 * and reads none. Each function replaces what `out` holds. */
#pragma once

#include "base/buffer.h"

void fixed_leases_send(struct buffer *out, const void *data, size_t size);
void fixed_leases_receive(struct buffer *out, const void *data, size_t size);
