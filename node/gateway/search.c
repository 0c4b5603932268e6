#include "node/gateway/search.h"

void search_free(struct search *search) {
    array_free(&search->seeds);
    array_free(&search->members);
}

static bool includes(const address_array *addresses, const struct address *address) {
    ARRAY_FOR_EACH (listed, addresses)
        if (address_equal(listed, address)) return true;
    return false;
}

static void add(struct search *search, struct candidate candidate, const struct address *lost) {
    if (!address_equal(&candidate.address, lost)) {
        if (!includes(&search->seeds, &candidate.address))
            array_push(candidate.is_seed ? &search->seeds : &search->members, candidate.address);
    } else if (!search->last_resort.address.port) {
        search->last_resort = candidate;
    }
}

void search_begin_round(struct search *search, const address_array *seeds, const struct ring *ring,
                        const struct address *lost) {
    array_clear(&search->seeds);
    array_clear(&search->members);
    search->last_resort = (struct candidate){0};
    ARRAY_FOR_EACH (seed, seeds) add(search, (struct candidate){*seed, true}, lost);
    for (uint16_t i = 0; ring && i < ring->member_count; i++)
        if (ring->members[i].up_since && ring->members[i].address.port)
            add(search, (struct candidate){ring->members[i].address, false}, lost);
    search->takes_seed = random_below(&search->random, 2);
}

static struct address take_any(address_array *addresses, struct random *random) {
    struct address *list = array_data(addresses);
    size_t index = random_below(random, (uint32_t)array_count(addresses));
    struct address taken = list[index];
    list[index] = list[0];
    array_drop_front(addresses, 1);
    return taken;
}

bool search_next(struct search *search, struct candidate *candidate) {
    bool is_seed =
        array_count(&search->seeds) && (search->takes_seed || !array_count(&search->members));
    address_array *addresses = is_seed ? &search->seeds : &search->members;
    search->takes_seed = !is_seed;
    if (array_count(addresses)) {
        *candidate = (struct candidate){take_any(addresses, &search->random), is_seed};
        return true;
    }
    *candidate = search->last_resort;
    search->last_resort = (struct candidate){0};
    return candidate->address.port != 0;
}
