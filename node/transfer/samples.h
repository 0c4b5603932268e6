/* The answer to TRANSFER_SURVEY: samples, one after another. Each is a kind, a weight in
 * thousandths, a count of bytes and a key. */
#pragma once

#include "base/wire.h"
#include "store/store.h"

/* A key_sample_fn, whose context is a buffer. */
void sample_put(void *out, const struct key_sample *sample);

/* False at the end, or once the reader has failed. The key points into its bytes. */
bool sample_read(struct wire_reader *reader, struct key_sample *sample);
