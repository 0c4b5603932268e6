/* Keeps track of where this node and its seeds are, for as long as it runs.
 *
 * Each second, and whenever a --join or --advertise name gets a new answer, it chooses this node's
 * address again (own_address.h), away from the loop's thread. One thread at a time may call: the
 * loop's, from locator_start to locator_stop. */
#pragma once

#include "base/log.h"
#include "node/locator/own_address.h"
#include "node/options/options.h"
#include "node/system/failure.h"

#include <uv.h>

struct location {
    struct own_address own;
    const struct address *seeds;
    size_t seed_count;
    bool all_tried;     /* each --join name's first look-up has ended, well or not */
    bool seeds_are_new; /* they, or `all_tried`, differ from the last report */
};

struct locator_host {
    /* Appends the other live members' addresses. */
    void (*list_members)(void *context, address_array *addresses);

    /* After each choice, changed or not. The location lasts only for the call. */
    void (*located)(void *context, const struct location *location);
    void *context;
};

struct locator;

/* Makes a first choice, without the names of --join and --advertise. Only a name in -l is waited
 * for. NULL is a failure. */
struct locator *locator_create(const struct options *options, bool has_key, struct logger logger,
                               struct own_address *first, struct failure *failure);

/* For a node without --name. It outlasts changes of address, so it holds an IP address only if an
 * option does. Call it before locator_start. */
void locator_make_name(const struct locator *locator, char name[NODE_NAME_BYTES]);

/* If it was started: after locator_stop, once the loop has run dry. NULL is allowed. */
void locator_destroy(struct locator *locator);

/* `located` is called before this returns. */
void locator_start(struct locator *locator, uv_loop_t *loop, const struct locator_host *host);

/* No callback follows. */
void locator_stop(struct locator *locator);

/* Names are looked up less often while the cluster is settled. */
void locator_set_settled(struct locator *locator, bool settled);
