/* The addresses in -l: their prefixes, and binding a TCP port on each. */
#pragma once

#include "node/options/options.h"
#include "node/system/failure.h"

/* Moves each address's prefixes into `listen_modes`, which it allocates. */
bool listen_take_prefixes(struct options *options, struct failure *failure);

/* It now owns `fd`. */
typedef void listen_bound_fn(void *context, int fd, struct listen_mode mode);

/* `port` replaces -p and any port in -l, unless it is 0. A name's addresses that this machine does
 * not have are skipped, as long as it has one of them. */
bool listen_on_all(const struct options *options, uint32_t port, listen_bound_fn *bound,
                   void *context, struct failure *failure);
