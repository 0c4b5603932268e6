#include "node/locator/resolver.h"

#include "node/net/socket.h"

#include <pthread.h>
#include <time.h>

enum { SEEDS_PER_NAME = 64, EAGER_S = 1, SETTLED_S = 10 };

struct name {
    struct resolver *resolver;
    struct endpoint endpoint; /* port 0: none was given */
    struct address addresses[SEEDS_PER_NAME];
    size_t count;
    bool tried, failing;
};

/* The lock guards all that changes. The last holder frees it. */
struct resolver {
    pthread_mutex_t lock;
    pthread_cond_t hurry;
    struct logger logger;
    void (*changed)(void *context);
    void *context;
    const char *option;
    uint16_t port, other_port;
    size_t holders;
    bool stopped, settled;
    size_t count;
    struct name names[];
};

static void unlock_and_drop(struct resolver *resolver) {
    bool last = --resolver->holders == 0;
    pthread_mutex_unlock(&resolver->lock);
    if (!last) return;
    pthread_cond_destroy(&resolver->hurry);
    pthread_mutex_destroy(&resolver->lock);
    free(resolver);
}

/* Called with the lock, which it gives up while it waits for the answer. */
static void look_up(struct name *name) {
    struct resolver *resolver = name->resolver;
    struct address found[SEEDS_PER_NAME];
    struct failure failure;
    pthread_mutex_unlock(&resolver->lock);
    size_t count = endpoint_resolve(&name->endpoint, found, COUNT_OF(found), &failure);
    qsort(found, count, sizeof *found, address_compare);
    pthread_mutex_lock(&resolver->lock);
    if (resolver->stopped) return;
    if (!count && !name->failing)
        log_line(&resolver->logger, LOG_LEVEL_WARNING, "%s: %s; will keep trying", resolver->option,
                 failure.text);
    name->failing = !count;
    size_t size = count * sizeof *found;
    bool differs = count && (count != name->count || memcmp(found, name->addresses, size) != 0);
    if (differs) {
        memcpy(name->addresses, found, size);
        name->count = count;
    }
    if (differs || !name->tried) resolver->changed(resolver->context);
    name->tried = true;
}

static void *keep_looking_up(void *argument) {
    struct name *name = argument;
    struct resolver *resolver = name->resolver;
    pthread_mutex_lock(&resolver->lock);
    while (!resolver->stopped) {
        look_up(name);
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += resolver->settled ? SETTLED_S : EAGER_S;
        if (!resolver->stopped)
            pthread_cond_clockwait(&resolver->hurry, &resolver->lock, CLOCK_MONOTONIC, &until);
    }
    unlock_and_drop(resolver);
    return NULL;
}

struct resolver *resolver_create(const struct resolver_config *config, struct failure *failure) {
    const struct text_list *hosts = &config->hosts;
    struct resolver *resolver =
        must_calloc(1, sizeof *resolver + hosts->count * sizeof *resolver->names);
    pthread_mutex_init(&resolver->lock, NULL);
    pthread_cond_init(&resolver->hurry, NULL);
    resolver->logger = config->logger;
    resolver->option = config->option;
    resolver->port = config->port;
    resolver->other_port = config->other_port;
    resolver->holders = 1;
    for (; resolver->count < hosts->count; resolver->count++) {
        struct name *name = &resolver->names[resolver->count];
        const char *text = hosts->items[resolver->count];
        struct failure cause;
        name->resolver = resolver;
        if (!endpoint_parse(text, strlen(text), 0, &name->endpoint, &cause)) {
            failure_set(failure, "%s: %s", config->option, cause.text);
            resolver_destroy(resolver);
            return NULL;
        }
        name->tried = endpoint_read_ip(&name->endpoint, name->addresses);
        name->count = name->tried;
    }
    return resolver;
}

void resolver_destroy(struct resolver *resolver) {
    if (!resolver) return;
    pthread_mutex_lock(&resolver->lock);
    resolver->stopped = true;
    pthread_cond_broadcast(&resolver->hurry);
    unlock_and_drop(resolver);
}

void resolver_start(struct resolver *resolver, void (*changed)(void *context), void *context) {
    pthread_mutex_lock(&resolver->lock);
    resolver->changed = changed;
    resolver->context = context;
    for (struct name *name = resolver->names; name < resolver->names + resolver->count; name++) {
        if (name->tried) continue; /* an IP address */
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, keep_looking_up, name) == 0);
        pthread_detach(thread);
        resolver->holders++;
    }
    pthread_mutex_unlock(&resolver->lock);
}

void resolver_set_settled(struct resolver *resolver, bool settled) {
    pthread_mutex_lock(&resolver->lock);
    if (resolver->settled && !settled) pthread_cond_broadcast(&resolver->hurry);
    resolver->settled = settled;
    pthread_mutex_unlock(&resolver->lock);
}

static void put_addresses(address_array *addresses, const struct name *name, uint16_t port) {
    for (size_t i = 0; i < name->count; i++) {
        struct address address = name->addresses[i];
        address.port = port;
        array_push(addresses, address);
    }
}

bool resolver_read(struct resolver *resolver, address_array *addresses) {
    pthread_mutex_lock(&resolver->lock);
    bool all_tried = true;
    for (size_t i = 0; i < resolver->count; i++) {
        const struct name *name = &resolver->names[i];
        uint16_t port = name->endpoint.port;
        put_addresses(addresses, name, port ? port : resolver->port);
        if (!port && resolver->other_port != resolver->port)
            put_addresses(addresses, name, resolver->other_port);
        all_tried &= name->tried;
    }
    pthread_mutex_unlock(&resolver->lock);
    return all_tried;
}
