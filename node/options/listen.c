#include "node/options/listen.h"

#include "node/net/socket.h"

#include <errno.h>
#include <stdlib.h>

struct binder {
    const struct options *options;
    listen_bound_fn *bound;
    void *context;
    struct address *done; /* two names may mean one address */
    size_t done_count;
};

static bool is_done(const struct binder *binder, const struct address *address) {
    for (size_t i = 0; i < binder->done_count; i++)
        if (address_equal(&binder->done[i], address)) return true;
    return false;
}

/* [::] takes IPv4 too, unless other addresses are listed, which it could clash with. */
static bool bind_address(struct binder *binder, const struct address *address,
                         enum listen_security security, struct failure *failure) {
    if (is_done(binder, address)) return true;
    const struct options *options = binder->options;
    int fd = socket_listen_tcp(address, (int)options->backlog, options->listen.count == 1, failure);
    if (fd < 0) return false;
    binder->done = must_realloc(binder->done, binder->done_count + 1, sizeof *binder->done);
    binder->done[binder->done_count++] = *address;
    binder->bound(binder->context, fd, security);
    return true;
}

static bool bind_item(struct binder *binder, size_t index, uint32_t port, struct failure *failure) {
    const struct options *options = binder->options;
    const char *item = options->listen.items[index];
    struct endpoint endpoint;
    if (!endpoint_parse(item, strlen(item), (uint16_t)options->port, &endpoint, failure))
        return false;
    if (port) endpoint.port = (uint16_t)port;
    struct address addresses[ADDRESSES_PER_NAME];
    size_t count = endpoint_resolve(&endpoint, addresses, COUNT_OF(addresses), failure);
    bool has_one = false;
    for (size_t i = 0; i < count; i++) {
        if (bind_address(binder, &addresses[i], options->listen_security[index], failure))
            has_one = true;
        else if (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT)
            return false;
    }
    return has_one;
}

bool listen_on_all(const struct options *options, uint32_t port, listen_bound_fn *bound,
                   void *context, struct failure *failure) {
    struct binder binder = {.options = options, .bound = bound, .context = context};
    bool ok = true;
    for (size_t i = 0; ok && i < options->listen.count; i++)
        ok = bind_item(&binder, i, port, failure);
    free(binder.done);
    return ok;
}
