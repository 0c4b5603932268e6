/* All that --http-port serves, on any number of sockets. */
#pragma once

#include "base/log.h"
#include "node/stats/source.h"

struct site;

/* Before any other thread starts. It only keeps `source`. */
struct site *site_create(struct stats_source *source);

/* After site_stop, once no other thread runs. */
void site_destroy(struct site *site);

/* Any thread may use it. It keeps lines among the dashboard's events: never give it a debugging
 * one. */
struct logger site_event_logger(struct site *site);

/* Serves from threads of its own, on a listening socket that it now owns. False if a thread cannot
 * be started. */
bool site_serve(struct site *site, int listener);

/* Whether a load balancer that polls /readyz may still be sending clients here. */
bool site_has_balancer(struct site *site);

/* Returns once no request is running. Call it before the workers and the cluster stop. */
void site_stop(struct site *site);
