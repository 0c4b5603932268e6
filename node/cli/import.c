/* The command import; replication/core/import_request.h says what the cluster does for it. */
#include "node/cli/confirm.h"
#include "node/cli/item_sender.h"
#include "node/cli/progress.h"
#include "node/import/old_cache.h"
#include "node/system/clock.h"
#include "replication/core/import_request.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_SERVERS = 512 };

/* `found` may be NULL. */
static enum outcome take_step(struct remote *remote, enum import_step step, bool *found) {
    uint64_t fates[FATE_COUNT] = {0};
    struct transfer_request request = {.kind = TRANSFER_IMPORT_STEP, .step = step};
    enum outcome outcome = remote_write(remote, request, clock_now_ms(), fates);
    if (found) *found = fates[FATE_CHANGED] > 0;
    return outcome;
}

/* Items are a sign that clients have moved already, or that an earlier import has ended. */
static void warn_if_in_use(struct cli *cli) {
    json_t *status = NULL;
    if (cli_ask(cli, &(struct admin_request){.kind = ADMIN_STATUS}, &status) != OUTCOME_OK) return;
    const json_t *nodes = json_object_get(status, "nodes");
    bool has_items = false;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        has_items |= field_integer(json_array_get(nodes, i), "memory_bytes") > 0;
    if (has_items)
        (void)fputs("The cluster already holds items. It does not know which keys were deleted in "
                    "it before now, so the import may bring those back.\n",
                    stderr);
    json_decref(status);
}

/* An import that is under way keeps its notes, since clients may have moved long ago. */
static enum outcome begin_noting(struct remote *remote) {
    bool is_under_way = false;
    enum outcome outcome = take_step(remote, IMPORT_ASK, &is_under_way);
    if (outcome == OUTCOME_OK && !is_under_way) {
        warn_if_in_use(remote->cli);
        outcome = take_step(remote, IMPORT_START, NULL);
    }
    if (outcome == OUTCOME_OK) outcome = take_step(remote, IMPORT_ANNOUNCE, NULL);
    if (outcome != OUTCOME_OK) return outcome;
    puts(is_under_way ? "An import is under way, and the cluster has noted which keys were written "
                        "or deleted since it began.\nMove any clients that are left to the cluster."
                      : "The cluster now notes which keys are written or deleted.\nMove every "
                        "client to the cluster now, and leave the old servers running.");
    (void)fflush(stdout);
    return OUTCOME_OK;
}

struct copying {
    const struct old_cache *cache;
    struct item_sender sender;
    struct progress_line progress;
    enum outcome outcome;
};

static bool copy_item(void *context, const struct record *item, uint64_t age_ms) {
    struct copying *copying = context;
    const struct old_cache *cache = copying->cache;
    if (item->value.size > STORE_MAX_VALUE_BYTES)
        copying->sender.fates[FATE_TOO_LARGE]++;
    else
        copying->outcome = item_sender_add(&copying->sender, *item, age_ms);
    progress_show(&copying->progress, copying->sender.count, cache->keys_done, cache->keys_listed);
    return copying->outcome == OUTCOME_OK;
}

/* The notes are kept for as long as another run could bring more. */
static enum outcome copy_all(struct remote *remote, struct old_cache *cache) {
    uint64_t started_ms = clock_now_ms();
    struct copying copying = {.cache = cache,
                              .sender = {.remote = remote, .kind = TRANSFER_IMPORT}};
    struct item_sender *sender = &copying.sender;
    if (!old_cache_read(cache, copy_item, &copying) && copying.outcome == OUTCOME_OK)
        copying.outcome = OUTCOME_NO;
    enum outcome outcome = item_sender_end(sender, copying.outcome);
    progress_end(&copying.progress);
    item_sender_print_summary(sender, "Imported", started_ms);
    if (cache->disputed)
        printf("Skipped %" PRIu64 " on which the old servers disagree.\n", cache->disputed);
    if (cache->gone)
        printf("Skipped %" PRIu64 " that were gone, stale or only leases when read.\n",
               cache->gone);
    if (outcome == OUTCOME_OK) outcome = item_sender_check_limits(sender);
    if (outcome == OUTCOME_OK) outcome = take_step(remote, IMPORT_END, NULL);
    return outcome;
}

static enum outcome import_from(struct remote *remote, struct old_cache *cache) {
    if (!old_cache_check(cache)) return OUTCOME_NO;
    enum outcome outcome = begin_noting(remote);
    if (outcome != OUTCOME_OK) return outcome;
    outcome = confirm_import(remote->cli);
    if (outcome == OUTCOME_OK) outcome = copy_all(remote, cache);
    if (outcome != OUTCOME_OK)
        puts(
            "The cluster goes on noting keys, so this can be run again. To give up, use --cancel.");
    return outcome;
}

/* `names` is cut into the servers' names. */
static bool name_servers(struct old_cache *cache, char *names) {
    char *rest = NULL;
    for (char *name = strtok_r(names, ", \t\r\n", &rest); name;
         name = strtok_r(NULL, ", \t\r\n", &rest)) {
        if (cache->count == MOST_SERVERS)
            return failure_set(cache->failure, "--from takes at most %d servers", MOST_SERVERS);
        cache->servers[cache->count++] = (struct old_link){.name = name, .failure = cache->failure};
    }
    return cache->count || failure_set(cache->failure, "--from is missing or empty");
}

static enum outcome cancel(struct remote *remote) {
    enum outcome outcome = remote_open(remote);
    if (outcome == OUTCOME_OK) outcome = take_step(remote, IMPORT_END, NULL);
    if (outcome == OUTCOME_OK) puts("The cluster notes no keys now.");
    return outcome;
}

enum outcome cli_import(struct cli *cli) {
    struct remote remote = {.cli = cli};
    struct old_access access = {0};
    struct old_cache cache = {.servers = must_calloc(MOST_SERVERS, sizeof *cache.servers),
                              .access = &access,
                              .failure = &cli->failure};
    struct old_access_files files = {cli->tls, cli->tls_ca, cli->tls_cert, cli->auth_file};
    enum outcome outcome = OUTCOME_USAGE;
    buffer_append(&cli->from, "", 1);
    if (cli->cancel) {
        outcome = cancel(&remote);
    } else if (name_servers(&cache, buffer_data(&cli->from))) {
        outcome =
            old_access_load(&access, &files, &cli->failure) ? remote_open(&remote) : OUTCOME_NO;
        if (outcome == OUTCOME_OK) outcome = import_from(&remote, &cache);
    }
    free(cache.servers);
    old_access_free(&access);
    remote_close(&remote);
    return outcome;
}
