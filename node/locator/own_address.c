#include "node/locator/own_address.h"

#include "node/net/interfaces.h"

#include <netinet/in.h>

enum { MOST_CANDIDATES = 64, MOST_ROUTES = 32 /* looked at, of the seeds and of the members */ };

enum scope { SCOPE_LOOPBACK, SCOPE_LINK, SCOPE_GLOBAL, SCOPE_WILDCARD };

/* `merit` is what speaks for an address apart from its scope, and `votes` how often it came up. */
struct address_choice {
    struct address address;
    unsigned merit, votes;
};

struct ballot {
    uint16_t port;
    size_t count;
    struct address_choice candidates[MOST_CANDIDATES];
};

static enum scope scope_of(const struct address *address) {
    if (address_is_wildcard(address)) return SCOPE_WILDCARD;
    if (address_is_loopback(address)) return SCOPE_LOOPBACK;
    return address_is_link_local(address) ? SCOPE_LINK : SCOPE_GLOBAL;
}

/* Positive if `a` is better. The IPv6 wildcard takes IPv4 too. */
static int compare(const struct address_choice *a, const struct address_choice *b) {
    enum scope scope = scope_of(&a->address);
    int by_scope = (int)scope - (int)scope_of(&b->address);
    int by_family = address_is_ipv4(&a->address) - address_is_ipv4(&b->address);
    if (by_scope) return by_scope;
    if (a->merit != b->merit) return (int)a->merit - (int)b->merit;
    if (by_family) return scope == SCOPE_WILDCARD ? -by_family : by_family;
    return (int)a->votes - (int)b->votes;
}

/* A full ballot gives up its last place to a better candidate. */
static void vote(struct ballot *ballot, struct address address, unsigned merit) {
    address.port = ballot->port;
    struct address_choice fresh = {address, merit, 1};
    struct address_choice *at = ballot->candidates;
    while (at < ballot->candidates + ballot->count && !address_equal(&at->address, &address)) at++;
    if (at < ballot->candidates + ballot->count)
        at->votes++;
    else if (ballot->count < MOST_CANDIDATES)
        ballot->candidates[ballot->count++] = fresh;
    else if (compare(&fresh, at - 1) > 0)
        at[-1] = fresh;
}

static struct address winner(const struct ballot *ballot, const struct address *current) {
    const struct address_choice *best = ballot->candidates;
    for (const struct address_choice *at = best + 1; at < ballot->candidates + ballot->count;
         at++) {
        int order = compare(at, best);
        if (order > 0 || (!order && address_equal(&at->address, current))) best = at;
    }
    return best->address;
}

/* Votes for the sources of the routes to those addresses that are, or are not, this host's. */
static bool vote_by_routes(struct ballot *ballot, const address_array *list, bool local) {
    for (size_t i = 0; i < MIN_OF(array_count(list), MOST_ROUTES); i++) {
        const struct address *to = array_at(list, i);
        struct address from;
        if (address_is_loopback(to) || !interfaces_route(to, &from) || address_is_loopback(&from))
            continue;
        if (address_same_ip(to, &from) == local) vote(ballot, from, 0);
    }
    return ballot->count > 0;
}

static void vote_by_interfaces(struct ballot *ballot) {
    struct buffer list = {0};
    interfaces_list(&list);
    const struct interface_address *entries = (const void *)buffer_data(&list);
    for (size_t i = 0; i < buffer_size(&list) / sizeof *entries; i++)
        vote(ballot, entries[i].address, entries[i].is_running + 2U * entries[i].has_default_route);
    buffer_free(&list);
}

static struct address guess(const struct address_clues *clues) {
    struct ballot ballot = {.port = clues->advertised_port};
    if (vote_by_routes(&ballot, &clues->seeds, false) ||
        vote_by_routes(&ballot, &clues->seeds, true) ||
        vote_by_routes(&ballot, &clues->members, false))
        return winner(&ballot, &clues->current);
    vote(&ballot, address_from_ipv4(&(in_addr_t){htonl(INADDR_LOOPBACK)}, 0), 0);
    vote_by_interfaces(&ballot);
    struct address best = winner(&ballot, &clues->current);
    /* While the network is down, peers must not be told to look for this node on their loopback. */
    return address_is_loopback(&best) && clues->current.port ? clues->current : best;
}

static bool any_beyond_loopback(const address_array *list) {
    for (size_t i = 0; i < array_count(list); i++)
        if (!address_is_loopback(array_at(list, i))) return true;
    return false;
}

/* Port 0 if --advertise stands for nothing. An address that this host has counts twice. */
static struct address best_advertised(const struct address_clues *clues) {
    struct ballot ballot = {.port = clues->advertised_port};
    for (size_t i = 0; i < array_count(&clues->advertise); i++) {
        const struct address *address = array_at(&clues->advertise, i);
        if (!address_is_routable(address)) continue;
        vote(&ballot, *address, 0);
        if (interfaces_have(address)) vote(&ballot, *address, 0);
    }
    return ballot.count ? winner(&ballot, &clues->current) : (struct address){0};
}

static struct address choose_advertised(const struct address_clues *clues) {
    struct address named = best_advertised(clues);
    if (named.port && (clues->advertise_is_fixed || !address_is_loopback(&named))) return named;
    if (address_is_wildcard(&clues->listen)) return guess(clues);
    if (address_is_loopback(&clues->listen) && clues->has_advertise) {
        if (clues->has_key &&
            (any_beyond_loopback(&clues->seeds) || any_beyond_loopback(&clues->members)))
            return guess(clues);
        if (named.port) return named;
    }
    struct address listen = clues->listen;
    listen.port = clues->advertised_port;
    return listen;
}

struct own_address own_address_choose(const struct address_clues *clues) {
    struct address advertised = choose_advertised(clues);
    struct address bound = clues->listen;
    if (!address_is_wildcard(&bound) && !address_same_ip(&bound, &advertised)) {
        if (interfaces_have(&advertised))
            bound = advertised;
        else if (address_is_loopback(&bound))
            bound = address_from_ipv4(&(in_addr_t){INADDR_ANY}, 0);
    }
    if (address_is_wildcard(&bound) && !address_is_ipv4(&advertised)) bound = (struct address){0};
    bound.port = clues->listen.port;
    bool is_unresolved = clues->has_advertise && !array_count(&clues->advertise);
    return (struct own_address){advertised, bound,
                                is_unresolved && !address_is_wildcard(&clues->listen)};
}

struct address own_address_widest(const struct address *addresses, size_t count) {
    struct ballot ballot = {.port = 1};
    for (size_t i = 0; i < count; i++) vote(&ballot, addresses[i], 0);
    return winner(&ballot, &(struct address){0});
}
