/* What the command line asks the load generator to do. */
#pragma once

#include "tests/bench/load/codec.h"

#include <limits.h>
#include <netinet/in.h>

enum { PLAN_LIST_MAX = 64 };

struct list {
    long items[PLAN_LIST_MAX];
    size_t count;
};

struct servers {
    struct sockaddr_in items[PLAN_LIST_MAX];
    size_t count;
};

struct plan {
    struct servers servers;
    struct list pids, ttls;
    const struct codec *codec;
    char values_path[PATH_MAX];
    long mix[VERB_COUNT]; /* weights */
    long connections, depth, width, keys, key_bytes, value_bytes, seed, timeline_ms;
    double zipf, seconds, rate;
    bool fill, set_misses, etc_sizes, tls, reconnect;
};

/* Exits with the usage if the arguments are wrong. */
void plan_parse(struct plan *plan, int argc, char **argv);
