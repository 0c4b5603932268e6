#include "node/options/listen.h"

#include "node/net/socket.h"
#include "node/protocol/protocol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static void drop_start(char *item, size_t size) {
    memmove(item, item + size, strlen(item + size) + 1);
}

static bool take_prefix(char *item, const char *prefix) {
    if (strncmp(item, prefix, strlen(prefix)) != 0) return false;
    drop_start(item, strlen(prefix));
    return true;
}

/* `tag[NAME]:` or `tag_NAME_:`, which only memcached's proxy reads. */
static void drop_tag(char *item) {
    if (strncmp(item, "tag[", 4) != 0 && strncmp(item, "tag_", 4) != 0) return;
    const char *end = strstr(item + 4, item[3] == '[' ? "]:" : "_:");
    if (end) drop_start(item, (size_t)(end + 2 - item));
}

/* `*` is every IPv4 address. */
static void expand_wildcard(char **item) {
    if (strcmp(*item, "*") != 0 && strncmp(*item, "*:", 2) != 0) return;
    char *expanded = NULL;
    CHECK(asprintf(&expanded, "0.0.0.0%s", *item + 1) > 0);
    free(*item);
    *item = expanded;
}

bool listen_take_prefixes(struct options *options, struct failure *failure) {
    options->listen_modes = must_calloc(options->listen.count, sizeof *options->listen_modes);
    for (size_t i = 0; i < options->listen.count; i++) {
        char *item = options->listen.items[i];
        struct listen_mode *mode = &options->listen_modes[i];
        mode->security = take_prefix(item, "notls:")  ? LISTEN_PLAIN
                         : take_prefix(item, "btls:") ? LISTEN_BASIC_TLS
                         : take_prefix(item, "mtls:") ? LISTEN_MUTUAL_TLS
                                                      : LISTEN_AS_CONFIGURED;
        mode->dialect = take_prefix(item, "proto[ascii]:")         ? DIALECT_TEXT
                        : take_prefix(item, "proto[binary]:")      ? DIALECT_BINARY
                        : take_prefix(item, "proto[negotiating]:") ? DIALECT_ANY
                                                                   : options->dialect;
        if (take_prefix(item, "proto["))
            return failure_set(
                failure,
                "-l takes proto[ascii]:, proto[binary]: or proto[negotiating]:, not 'proto[%s'",
                item);
        drop_tag(item);
        expand_wildcard(&options->listen.items[i]);
    }
    return true;
}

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
                         struct listen_mode mode, struct failure *failure) {
    if (is_done(binder, address)) return true;
    const struct options *options = binder->options;
    int fd = socket_listen_tcp(address, (int)options->backlog, options->listen.count == 1, failure);
    if (fd < 0) return false;
    binder->done = must_realloc(binder->done, binder->done_count + 1, sizeof *binder->done);
    binder->done[binder->done_count++] = *address;
    binder->bound(binder->context, fd, mode);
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
        if (bind_address(binder, &addresses[i], options->listen_modes[index], failure))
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
