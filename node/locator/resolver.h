/* An option's list of hosts, and what its names resolve to now.
 *
 * Each name has a thread that looks it up again and again, so a slow name server delays neither the
 * caller, nor another name, nor the process's exit. A name that stops resolving keeps its last
 * addresses. One thread at a time may call. */
#pragma once

#include "base/log.h"
#include "node/options/options.h"
#include "node/system/failure.h"

struct resolver;

struct resolver_config {
    const char *option; /* for messages; it must outlive the resolver */
    struct text_list hosts;
    uint16_t port, other_port; /* an entry without a port stands for both, if they differ */
    struct logger logger;
};

/* Only parses, so that at first it knows just the IP addresses in the list. NULL is a failure. */
struct resolver *resolver_create(const struct resolver_config *config, struct failure *failure);

/* Neither `changed` nor the logger is called once this returns. NULL is allowed. */
void resolver_destroy(struct resolver *resolver);

/* `changed` is called, from any thread, when resolver_read has something new. */
void resolver_start(struct resolver *resolver, void (*changed)(void *context), void *context);

/* Names are looked up each second, or every ten while the cluster is settled. */
void resolver_set_settled(struct resolver *resolver, bool settled);

/* Appends every address. Returns whether each name's first look-up has ended, well or not. */
bool resolver_read(struct resolver *resolver, address_array *addresses);
