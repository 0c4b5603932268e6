/* Chooses the address that this node gives its peers, and the one where its peer port listens.
 *
 * The address given is the first of these that there is:
 *   1. what --advertise stands for, unless that is a name which maps to loopback only;
 *   2. -l, unless it is a wildcard, or is loopback while --advertise and the peers are beyond it;
 *   3. the address from which this host reaches most --join addresses on other hosts;
 *   4. a --join address that this host has;
 *   5. the address from which it reaches most members;
 *   6. an interface's, with the default route if possible. Loopback is the last resort.
 * Within each, a global address beats a link-local one, and then IPv4 beats IPv6.
 *
 * The port listens where -l does. With --advertise it listens on that address if this host has it
 * and -l is no wildcard, so that clients can stay on loopback; if not, as behind NAT, it listens
 * where -l does, or everywhere if that is loopback. Any thread may call. */
#pragma once

#include "base/address.h"

struct own_address {
    struct address advertised, bound;
    bool is_stopgap; /* the port will probably move once the --advertise name resolves */
};

struct address_clues {
    struct address listen; /* the widest address of -l, with the peer port */
    uint16_t advertised_port;
    bool has_key, has_advertise;
    bool advertise_is_fixed; /* an IP address or "localhost", and so meant even if it is loopback */
    struct address current;  /* advertised so far; it wins ties */

    /* What --advertise and --join stand for, and the other members. */
    address_array advertise, seeds, members;
};

/* It asks the kernel, as in interfaces.h, and never a name server. */
struct own_address own_address_choose(const struct address_clues *clues);

/* Of several addresses for -l, the one that the peer port should follow. */
struct address own_address_widest(const struct address *addresses, size_t count);
