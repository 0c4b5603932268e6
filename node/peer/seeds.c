#include "node/peer/seeds.h"

#include "node/net/socket.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <time.h>

enum { ADDRESSES_PER_NAME = 64, EAGER_S = 1, SETTLED_S = 10 };

struct name {
    struct seeds *seeds;
    struct endpoint endpoint;
    struct address addresses[ADDRESSES_PER_NAME];
    size_t count;
    bool failing;
};

/* The lock guards all that changes. The last holder frees it. */
struct seeds {
    pthread_mutex_t lock;
    pthread_cond_t hurry;
    struct logger logger;
    void (*changed)(void *context);
    void *context;
    size_t holders;
    bool stopped, settled;
    size_t count;
    struct name names[];
};

static void unlock_and_drop(struct seeds *seeds) {
    bool last = --seeds->holders == 0;
    pthread_mutex_unlock(&seeds->lock);
    if (!last) return;
    pthread_cond_destroy(&seeds->hurry);
    pthread_mutex_destroy(&seeds->lock);
    free(seeds);
}

static int compare_addresses(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct address));
}

/* Called with the lock, which it gives up while it waits for the answer. */
static void look_up(struct name *name) {
    struct seeds *seeds = name->seeds;
    struct address found[ADDRESSES_PER_NAME];
    struct failure failure;
    pthread_mutex_unlock(&seeds->lock);
    size_t count = endpoint_resolve(&name->endpoint, found, COUNT_OF(found), &failure);
    qsort(found, count, sizeof *found, compare_addresses);
    pthread_mutex_lock(&seeds->lock);
    if (seeds->stopped) return;
    if (!count && !name->failing)
        log_line(&seeds->logger, LOG_LEVEL_WARNING, "--join: %s; will keep trying", failure.text);
    name->failing = !count;
    size_t size = count * sizeof *found;
    if (!count || (count == name->count && memcmp(found, name->addresses, size) == 0)) return;
    memcpy(name->addresses, found, size);
    name->count = count;
    if (seeds->changed) seeds->changed(seeds->context);
}

static void *keep_looking_up(void *argument) {
    struct name *name = argument;
    struct seeds *seeds = name->seeds;
    pthread_mutex_lock(&seeds->lock);
    while (!seeds->stopped) {
        look_up(name);
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += seeds->settled ? SETTLED_S : EAGER_S;
        if (!seeds->stopped)
            pthread_cond_clockwait(&seeds->hurry, &seeds->lock, CLOCK_MONOTONIC, &until);
    }
    unlock_and_drop(seeds);
    return NULL;
}

static bool is_numeric(const struct endpoint *endpoint) {
    struct in6_addr ip;
    return inet_pton(AF_INET, endpoint->host, &ip) == 1 ||
           inet_pton(AF_INET6, endpoint->host, &ip) == 1;
}

struct seeds *seeds_create(const struct text_list *join, struct logger logger,
                           struct failure *failure) {
    struct seeds *seeds = must_calloc(1, sizeof *seeds + join->count * sizeof *seeds->names);
    pthread_mutex_init(&seeds->lock, NULL);
    pthread_cond_init(&seeds->hurry, NULL);
    seeds->logger = logger;
    seeds->holders = 1;
    for (; seeds->count < join->count; seeds->count++) {
        struct name *name = &seeds->names[seeds->count];
        const char *text = join->items[seeds->count];
        struct failure cause;
        name->seeds = seeds;
        if (!endpoint_parse(text, strlen(text), DEFAULT_PEER_PORT, &name->endpoint, &cause)) {
            failure_set(failure, "--join: %s", cause.text);
            seeds_destroy(seeds);
            return NULL;
        }
    }
    return seeds;
}

void seeds_destroy(struct seeds *seeds) {
    if (!seeds) return;
    pthread_mutex_lock(&seeds->lock);
    seeds->stopped = true;
    pthread_cond_broadcast(&seeds->hurry);
    unlock_and_drop(seeds);
}

bool seeds_resolve_now(struct seeds *seeds) {
    pthread_mutex_lock(&seeds->lock);
    bool all_resolved = true;
    for (size_t i = 0; i < seeds->count; i++) {
        look_up(&seeds->names[i]);
        all_resolved &= !seeds->names[i].failing;
    }
    pthread_mutex_unlock(&seeds->lock);
    return all_resolved;
}

void seeds_start(struct seeds *seeds, void (*changed)(void *context), void *context) {
    pthread_mutex_lock(&seeds->lock);
    seeds->changed = changed;
    seeds->context = context;
    for (struct name *name = seeds->names; name < seeds->names + seeds->count; name++) {
        if (is_numeric(&name->endpoint)) {
            look_up(name);
            continue;
        }
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, keep_looking_up, name) == 0);
        pthread_detach(thread);
        seeds->holders++;
    }
    pthread_mutex_unlock(&seeds->lock);
}

void seeds_set_settled(struct seeds *seeds, bool settled) {
    pthread_mutex_lock(&seeds->lock);
    if (seeds->settled && !settled) pthread_cond_broadcast(&seeds->hurry);
    seeds->settled = settled;
    pthread_mutex_unlock(&seeds->lock);
}

void seeds_read(struct seeds *seeds, struct buffer *addresses) {
    pthread_mutex_lock(&seeds->lock);
    for (size_t i = 0; i < seeds->count; i++)
        buffer_append(addresses, seeds->names[i].addresses,
                      seeds->names[i].count * sizeof(struct address));
    pthread_mutex_unlock(&seeds->lock);
}
