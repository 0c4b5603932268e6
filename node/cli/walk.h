/* Goes through all of a live cluster's items, one vnode at a time. An item that is there throughout
 * is passed once, even if its vnode moves or its node fails; or else the walk fails. */
#pragma once

#include "node/cli/remote.h"
#include "store/store.h"

struct walk {
    const char *prefix; /* of the keys; NULL for all */

    /* Lists the keys of every copy, since copies evict independently. Otherwise it gives the plain
     * items of one copy. */
    bool keys_only;

    /* The item's lifetime counts from `wall_ms`, in milliseconds since 1970. It may use the remote.
     * Any outcome but OUTCOME_OK ends the walk. */
    enum outcome (*each)(void *context, const struct record *item, uint64_t wall_ms);
    void *context;

    bool hides_progress;

    uint64_t count; /* of the items passed */
};

enum outcome walk_run(struct walk *walk, struct remote *remote);
