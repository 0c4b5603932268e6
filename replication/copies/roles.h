/* How a worker's vnodes take and give up roles, as rings come and links go. */
#pragma once

#include "replication/copies/copy_set.h"

/* With `afresh`, nothing is kept: the ring is another cluster's. */
void roles_follow_ring(struct copy_set *copies, bool afresh);

/* Ends the streams of a link that has closed. */
void roles_forget_link(struct copy_set *copies, struct link *link);
