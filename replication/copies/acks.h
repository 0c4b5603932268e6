/* What a primary does when a replica acknowledges stream messages, or refuses them. */
#pragma once

#include "replication/copies/copy_set.h"

/* About the link's next `count` messages. False: that many were never sent. */
bool acks_take(struct copy_set *copies, struct link *link, uint32_t count, bool were_applied);
