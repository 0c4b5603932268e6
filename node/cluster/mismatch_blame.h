/* Which peers a mismatch of version or key may have been with. */
#pragma once

#include "ring/control/status.h"

/* Appends their peer addresses to `blamed`.
 *
 * If `peer` has a port, it is the one. Otherwise it called from some other port, and stands for the
 * members and seeds on its host. But where a node that answers shares that host, nobody is blamed:
 * the caller may well be an operator with the wrong key, and a dial will find out any other. */
void mismatch_blame(const struct address *peer, const struct cluster_status *status,
                    const address_array *seeds, address_array *blamed);
