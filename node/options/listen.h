/* Binds a TCP port on every address that -l names. */
#pragma once

#include "node/options/options.h"
#include "node/system/failure.h"

/* It now owns `fd`. */
typedef void listen_bound_fn(void *context, int fd, enum listen_security security);

/* `port` replaces -p and any port in -l, unless it is 0. A name's addresses that this machine does
 * not have are skipped, as long as it has one of them. */
bool listen_on_all(const struct options *options, uint32_t port, listen_bound_fn *bound,
                   void *context, struct failure *failure);
