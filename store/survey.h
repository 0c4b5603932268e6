/* A locked shard's part in store_survey. */
#pragma once

#include "store/shard.h"

/* For a sampled request that is about to run, while `shard->requests` has its events. */
void survey_note_request(struct shard *shard, const struct request *request);

/* Frees the trails, if there are any. */
void survey_stop(struct shard *shard);
