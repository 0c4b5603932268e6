#include "node/locator/locator.h"

#include "node/locator/resolver.h"
#include "node/net/interfaces.h"
#include "node/net/socket.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

enum { PERIOD_MS = 1000 };

struct locator {
    const struct options *options;
    struct logger logger;
    struct locator_host host;
    struct resolver *seeds, *advertise;
    struct endpoint advertised_name; /* empty unless --advertise is a name */
    uv_timer_t timer;
    uv_async_t new_answer;
    uv_work_t work;
    bool is_choosing, choose_again, stopped;
    bool warned_of_loopback, warned_of_loss;

    /* The thread pool's while choosing. */
    struct address_clues clues;
    struct own_address choice;
    bool has_bound_address, all_tried, seeds_are_new;
};

static bool find_listen_address(struct locator *locator, struct failure *failure) {
    const struct options *options = locator->options;
    struct address *listen = &locator->clues.listen;
    for (size_t i = 0; i < options->listen.count; i++) {
        struct address found[1 + ADDRESSES_PER_NAME] = {*listen};
        struct failure cause;
        size_t count = endpoint_look_up(options->listen.items[i], 1, found + 1, &cause);
        if (!count) return failure_set(failure, "-l: %s", cause.text);
        *listen = i ? own_address_widest(found, 1 + count) : own_address_widest(found + 1, count);
    }
    listen->port = (uint16_t)options->peer_port;
    return true;
}

static bool read_advertise(struct locator *locator, struct failure *failure) {
    const char *text = locator->options->advertise;
    struct address_clues *clues = &locator->clues;
    struct endpoint endpoint;
    struct address literal;
    struct failure cause;
    if (!endpoint_parse(text, strlen(text), clues->advertised_port, &endpoint, &cause))
        return failure_set(failure, "--advertise: %s", cause.text);
    bool is_literal = endpoint_read_ip(&endpoint, &literal);
    if (is_literal && !address_is_routable(&literal))
        return failure_set(failure, "--advertise needs an address that peers can reach, not %s",
                           address_format_ip(&literal).text);
    if (!is_literal) locator->advertised_name = endpoint;
    clues->has_advertise = true;
    clues->advertise_is_fixed = is_literal || strcasecmp(endpoint.host, "localhost") == 0;
    clues->advertised_port = endpoint.port;
    return true;
}

static void read_names(struct locator *locator) {
    struct address_clues *clues = &locator->clues;
    address_array seeds = {0};
    bool all_tried = resolver_read(locator->seeds, &seeds);
    size_t size = buffer_size(&seeds.bytes);
    locator->seeds_are_new |=
        all_tried != locator->all_tried || size != buffer_size(&clues->seeds.bytes) ||
        (size && memcmp(array_data(&seeds), array_data(&clues->seeds), size) != 0);
    locator->all_tried = all_tried;
    array_free(&clues->seeds);
    clues->seeds = seeds;
    array_clear(&clues->advertise);
    resolver_read(locator->advertise, &clues->advertise);
}

static void choose(uv_work_t *work) {
    struct locator *locator = CONTAINER_OF(work, struct locator, work);
    locator->choice = own_address_choose(&locator->clues);
    locator->clues.current = locator->choice.advertised;
    locator->has_bound_address = interfaces_have(&locator->choice.bound);
}

static bool create_resolvers(struct locator *locator, struct failure *failure) {
    const struct options *options = locator->options;
    char *advertise = options->advertise;
    /* A host has this node's peer port if all use one, or the default if this node is a second. */
    struct resolver_config config = {"--join", options->join, (uint16_t)options->peer_port,
                                     DEFAULT_PEER_PORT, locator->logger};
    locator->seeds = resolver_create(&config, failure);
    if (!locator->seeds) return false;
    config = (struct resolver_config){
        "--advertise", {&advertise, advertise != NULL}, config.port, config.port, config.logger};
    locator->advertise = resolver_create(&config, failure);
    return locator->advertise != NULL;
}

struct locator *locator_create(const struct options *options, bool has_key, struct logger logger,
                               struct own_address *first, struct failure *failure) {
    struct locator *locator = must_calloc(1, sizeof *locator);
    *locator = (struct locator){
        .options = options,
        .logger = logger,
        .clues = {.advertised_port = (uint16_t)options->peer_port, .has_key = has_key}};
    if ((options->advertise && !read_advertise(locator, failure)) ||
        !create_resolvers(locator, failure) || !find_listen_address(locator, failure)) {
        locator_destroy(locator);
        return NULL;
    }
    read_names(locator);
    choose(&locator->work);
    *first = locator->choice;
    return locator;
}

void locator_make_name(const struct locator *locator, char name[NODE_NAME_BYTES]) {
    const struct options *options = locator->options;
    struct address own = locator->choice.advertised;
    if (!options->socket_path && options->port) own.port = (uint16_t)options->port;
    const char *given = locator->advertised_name.host;
    char host[NODE_NAME_BYTES / 2 + 1] = "";
    if (*given && !address_is_wildcard(&locator->clues.listen))
        (void)snprintf(name, NODE_NAME_BYTES, "%.120s:%u", given, own.port);
    else if (address_is_wildcard(&locator->choice.bound) && !gethostname(host, sizeof host - 1))
        (void)snprintf(name, NODE_NAME_BYTES, "%s:%u", host, own.port);
    else
        (void)snprintf(name, NODE_NAME_BYTES, "%s", address_format(&own).text);
}

void locator_destroy(struct locator *locator) {
    if (!locator) return;
    resolver_destroy(locator->seeds);
    resolver_destroy(locator->advertise);
    array_free(&locator->clues.advertise);
    array_free(&locator->clues.seeds);
    array_free(&locator->clues.members);
    free(locator);
}

/* True each time that `holds` turns true. */
static bool has_begun(bool *held, bool holds) {
    bool begun = holds && !*held;
    *held = holds;
    return begun;
}

static void warn(struct locator *locator) {
    const struct address_clues *clues = &locator->clues;
    const struct address *answers = array_data(&clues->advertise);
    size_t count = array_count(&clues->advertise);
    struct address widest = count ? own_address_widest(answers, count) : (struct address){0};
    if (has_begun(&locator->warned_of_loopback,
                  !clues->advertise_is_fixed && address_is_loopback(&widest)))
        log_line(&locator->logger, LOG_LEVEL_WARNING,
                 "--advertise: '%s' stands for %s here, which no other host can reach; see "
                 "/etc/hosts. Peers on other hosts are given the address that leads to them",
                 locator->options->advertise, address_format_ip(&widest).text);
    if (has_begun(&locator->warned_of_loss, !locator->has_bound_address))
        log_line(&locator->logger, LOG_LEVEL_WARNING,
                 "this host no longer has the address %s; to follow such changes, give -l a "
                 "wildcard",
                 address_format_ip(&locator->choice.bound).text);
}

static void report(struct locator *locator) {
    const address_array *seeds = &locator->clues.seeds;
    struct location location = {locator->choice, array_data(seeds), array_count(seeds),
                                locator->all_tried, locator->seeds_are_new};
    locator->seeds_are_new = false;
    warn(locator);
    locator->host.located(locator->host.context, &location);
}

static void on_chosen(uv_work_t *work, int status);

static void begin_choice(struct locator *locator) {
    locator->choose_again = locator->is_choosing;
    if (locator->is_choosing) return;
    locator->is_choosing = true;
    read_names(locator);
    array_clear(&locator->clues.members);
    locator->host.list_members(locator->host.context, &locator->clues.members);
    CHECK(uv_queue_work(locator->timer.loop, &locator->work, choose, on_chosen) == 0);
}

static void on_chosen(uv_work_t *work, int status) {
    (void)status;
    struct locator *locator = CONTAINER_OF(work, struct locator, work);
    locator->is_choosing = false;
    if (locator->stopped) return;
    report(locator);
    if (locator->choose_again) begin_choice(locator);
}

static void on_timer(uv_timer_t *timer) {
    begin_choice(CONTAINER_OF(timer, struct locator, timer));
}

static void on_new_answer(uv_async_t *new_answer) {
    begin_choice(CONTAINER_OF(new_answer, struct locator, new_answer));
}

static void wake(void *new_answer) {
    uv_async_send(new_answer);
}

void locator_start(struct locator *locator, uv_loop_t *loop, const struct locator_host *host) {
    locator->host = *host;
    uv_timer_init(loop, &locator->timer);
    uv_timer_start(&locator->timer, on_timer, PERIOD_MS, PERIOD_MS);
    CHECK(uv_async_init(loop, &locator->new_answer, on_new_answer) == 0);
    resolver_start(locator->seeds, wake, &locator->new_answer);
    resolver_start(locator->advertise, wake, &locator->new_answer);
    report(locator);
}

void locator_stop(struct locator *locator) {
    locator->stopped = true;
    resolver_destroy(locator->seeds);
    resolver_destroy(locator->advertise);
    locator->seeds = locator->advertise = NULL;
    uv_close((uv_handle_t *)&locator->timer, NULL);
    uv_close((uv_handle_t *)&locator->new_answer, NULL);
}

void locator_set_settled(struct locator *locator, bool settled) {
    resolver_set_settled(locator->seeds, settled);
    resolver_set_settled(locator->advertise, settled);
}
