/* Gets a client's write to the worker that owns its vnode, which runs it or forwards it. */
#pragma once

#include "replication/copies/primary.h"

/* Only inside an issue group. */
void route_write(struct primary *primary, struct job *job);

/* Handles the jobs that other workers have posted to this one: new writes, and those that return.
 */
void route_posted_jobs(struct primary *primary);
