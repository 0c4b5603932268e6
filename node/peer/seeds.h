/* The --join list, and what its names resolve to now.
 *
 * Each name has a thread that looks it up again and again, so a slow name server delays neither the
 * caller, nor another name, nor the process's exit. A name that stops resolving keeps its last
 * addresses. One thread at a time may call. */
#pragma once

#include "base/log.h"
#include "node/net/failure.h"
#include "node/options.h"

struct seeds;

/* Only parses. NULL is a failure. */
struct seeds *seeds_create(const struct text_list *join, struct logger logger,
                           struct failure *failure);

/* Neither `changed` nor the logger is called once this returns. NULL is allowed. */
void seeds_destroy(struct seeds *seeds);

/* Before seeds_start: looks every name up once, and waits. Returns whether all resolved. */
bool seeds_resolve_now(struct seeds *seeds);

/* `changed` is called, from any thread, when the addresses have changed. */
void seeds_start(struct seeds *seeds, void (*changed)(void *context), void *context);

/* Names are looked up each second, or every ten while the cluster is settled. */
void seeds_set_settled(struct seeds *seeds, bool settled);

/* Appends every address, as an array of struct address. */
void seeds_read(struct seeds *seeds, struct buffer *addresses);
