/* The migration of state files of format 1, which release 0.1.0 wrote.
 *
 * That release's nodes must all stop for the upgrade, so no copy is left, and the placements are
 * dropped. All else is kept. Every node converts an entry to the same bytes, so the logs still
 * match. */
#pragma once

#include "ring/state/state_file.h"

/* Whether the bytes are a state file of format 1. If so, `out` gets the same in today's format. */
bool format_1_migrate(const void *data, size_t size, struct buffer *out);
