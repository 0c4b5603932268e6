/* Which requests of a batch may be in flight together. batch.h gives the rules. */
#pragma once

#include "replication/dataplane_internal.h"

/* What the requests in flight have in common. The first to be added sets it up. */
struct wave {
    const struct job *first;
    size_t value_bytes; /* of its writes */
    uint8_t kind;       /* of all of them, if they have one */
    bool has_writes;
    bool has_stores;  /* writes other than deletes */
    bool has_fetches; /* writes that return a value */
    uint16_t vnode;   /* if all are writes to one vnode */
};

/* Whether the job, which follows them in its batch, may join the requests in flight. */
bool wave_admits(const struct wave *wave, struct dataplane_worker *lane, const struct job *job,
                 bool is_last_write);

void wave_add(struct wave *wave, struct dataplane_worker *lane, const struct job *job,
              bool is_first);
