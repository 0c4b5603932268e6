/* This host's own addresses and routes, as they are now. Nothing is sent. Any thread may call; a
 * call may wait for the kernel while interfaces are being changed. */
#pragma once

#include "base/address.h"

struct interface_address {
    struct address address; /* with port 0 */
    bool is_running;        /* not so for a bridge with nothing on it, or an unplugged cable */
    bool has_default_route;
};

/* Appends the addresses of the interfaces that are up, as an array of struct interface_address. */
void interfaces_list(struct buffer *list);

/* Whether a socket can be bound to this IP address. */
bool interfaces_have(const struct address *address);

/* The address from which this host would send to `to`. False if there is no route. */
bool interfaces_route(const struct address *to, struct address *from);
