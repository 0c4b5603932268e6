/* A client's flush: an inner batch writes it to every vnode. */
#pragma once

#include "replication/core/job.h"

/* The job must be in flight. It is finished when every vnode's part has ended. */
void batch_spread_flush(struct job *job);
