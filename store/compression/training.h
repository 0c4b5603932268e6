/* Making a dictionary from a sample of items, without their secrets.
 *
 * zstd's trainer copies whole stretches of its samples, and with them any token that lies between
 * two common field names. So it is shown only the runs of bytes that many items of the sample
 * share. Likewise a key prefix is one that many keys have. */
#pragma once

#include "store/compression/pack_batch.h"

enum {
    SHARED_RUN_BYTES = 8,
    SHARED_BY_ITEMS = 8,
    SAMPLE_VALUE_BYTES = 4096, /* more of one value would crowd out others */
};

/* Returns a dictionary with at most `max_bytes` of content, which the caller holds. Or NULL, if it
 * would not clearly do better than `rival`, or than none if that is NULL. It takes tens of
 * milliseconds, and spoils the sample. */
struct dictionary *training_run(struct pack_batch *sample, size_t max_bytes,
                                const struct dictionary *rival);

/* About the most heap memory that it takes meanwhile, beside the sample. */
size_t training_count_bytes(const struct pack_batch *sample);

/* Whether a glance shows that the value is already compressed, or encrypted. */
bool training_looks_random(struct value value);
