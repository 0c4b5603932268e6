#include "node/gateway/search.h"

void search_free(struct search *search) {
    buffer_free(&search->seeds);
    buffer_free(&search->members);
}

static size_t count_of(const struct buffer *addresses) {
    return buffer_size(addresses) / sizeof(struct address);
}

static bool includes(const struct buffer *addresses, const struct address *address) {
    const struct address *list = (const void *)buffer_data(addresses);
    for (size_t i = 0; i < count_of(addresses); i++)
        if (address_equal(&list[i], address)) return true;
    return false;
}

static void add(struct search *search, struct candidate candidate, const struct address *lost) {
    if (!address_equal(&candidate.address, lost)) {
        if (!includes(&search->seeds, &candidate.address))
            buffer_append(candidate.is_seed ? &search->seeds : &search->members, &candidate.address,
                          sizeof candidate.address);
    } else if (!search->last_resort.address.port) {
        search->last_resort = candidate;
    }
}

void search_begin_round(struct search *search, const struct buffer *seeds, const struct ring *ring,
                        const struct address *lost) {
    buffer_clear(&search->seeds);
    buffer_clear(&search->members);
    search->last_resort = (struct candidate){0};
    const struct address *list = (const void *)buffer_data(seeds);
    for (size_t i = 0; i < count_of(seeds); i++)
        add(search, (struct candidate){list[i], true}, lost);
    for (uint16_t i = 0; ring && i < ring->member_count; i++)
        if (ring->members[i].up_since && ring->members[i].address.port)
            add(search, (struct candidate){ring->members[i].address, false}, lost);
    search->takes_seed = random_below(&search->random, 2);
}

static struct address take_any(struct buffer *addresses, struct random *random) {
    struct address *list = (void *)buffer_data(addresses);
    size_t index = random_below(random, (uint32_t)count_of(addresses));
    struct address taken = list[index];
    list[index] = list[0];
    buffer_consume(addresses, sizeof taken);
    return taken;
}

bool search_next(struct search *search, struct candidate *candidate) {
    bool is_seed = count_of(&search->seeds) && (search->takes_seed || !count_of(&search->members));
    struct buffer *addresses = is_seed ? &search->seeds : &search->members;
    search->takes_seed = !is_seed;
    if (count_of(addresses)) {
        *candidate = (struct candidate){take_any(addresses, &search->random), is_seed};
        return true;
    }
    *candidate = search->last_resort;
    search->last_resort = (struct candidate){0};
    return candidate->address.port != 0;
}
