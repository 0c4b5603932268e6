/* The disk tier's options: each -o ext_path=FILE:SIZE, as memcached's extstore takes them. */
#pragma once

#include "node/options/options.h"
#include "node/system/failure.h"

/* Fills the options' `disk` from their `disk_files`, and cuts each of those down to its path. What
 * has no effect is added to `ignored`, after a comma. */
bool disk_options_read(struct options *options, struct buffer *ignored, struct failure *failure);
