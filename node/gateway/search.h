/* The order in which a gateway tries nodes for a ring link. No I/O happens here.
 *
 * A round tries each address once. Seeds and members take turns, so that neither many dead members
 * nor many dead seeds hide the others for long. Each kind is shuffled, which spreads gateways over
 * the nodes. */
#pragma once

#include "base/random.h"
#include "ring/placement/ring.h"

struct candidate {
    struct address address;
    bool is_seed; /* --join leads there */
};

/* Seed `random`, and zero the rest. */
struct search {
    struct random random;
    address_array seeds, members; /* those that the round has left */
    struct candidate last_resort; /* port 0: none */
    bool takes_seed;
};

void search_free(struct search *search);

/* `ring` may be NULL. `lost` is tried last, if at all.
 */
void search_begin_round(struct search *search, const address_array *seeds, const struct ring *ring,
                        const struct address *lost);

/* False once the round is over. */
bool search_next(struct search *search, struct candidate *candidate);
