#include "node/import/old_cache.h"

#include "base/hash.h"
#include "node/import/old_reply.h"
#include "node/import/repeats.h"
#include "node/system/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Two rounds of requests fit the sockets' buffers, so sending never waits for our own reading. */
enum { ROUND_KEYS = 1024, ROUND_BYTES = 24 << 10, REQUEST_OVERHEAD_BYTES = 18 };
enum { BUSY_TRIES = 600, GROWTH_TRIES = 30, BUSY_PAUSE_US = 100000 };

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* 0 if the line is another stat's. `start` is all of the line but its number. */
static uint64_t read_stat(const char *line, const char *start) {
    return starts_with(line, start) ? strtoull(line + strlen(start), NULL, 10) : 0;
}

static bool open_all(struct old_cache *cache) {
    for (size_t i = 0; i < cache->count; i++)
        if (!old_link_open(&cache->servers[i], cache->access)) return false;
    return true;
}

static void close_all(struct old_cache *cache) {
    for (size_t i = 0; i < cache->count; i++) old_link_close(&cache->servers[i]);
}

/* A warmring node answers for any key, but lists only its own. */
static bool check_stats(const struct old_cache *cache, struct old_link *link, const char *command) {
    const char *line = old_link_ask(link, command);
    for (; line && starts_with(line, "STAT "); line = old_link_read_line(link, &(size_t){0})) {
        if (strcmp(line, "STAT dump_enabled no") == 0)
            return old_link_fail(link, "it forbids listing keys (-X)");
        if (strcmp(line, "STAT warmring_role gateway") == 0)
            return old_link_fail(link, "it is a gateway, which holds no items; name the nodes");
        uint64_t count = read_stat(line, "STAT cluster_nodes ");
        if (count > cache->count)
            return old_link_fail(
                link, "it is one of %" PRIu64 " nodes, and --from must name them all", count);
    }
    return line != NULL;
}

/* Or a node that is named twice would count for one that is left out. */
static bool check_is_distinct(const struct old_cache *cache, struct old_link *link) {
    for (const struct old_link *other = cache->servers; other < link; other++)
        if (address_equal(&other->address, &link->address))
            return old_link_fail(link, "it is the same server as %s", other->name);
    return true;
}

static FILE *create_list(struct failure *failure) {
    const char *directory = getenv("TMPDIR");
    if (!directory || !directory[0]) directory = "/tmp";
    struct buffer path = {0};
    buffer_printf(&path, "%s/warmring-keys-XXXXXX", directory);
    int fd = mkostemp(buffer_data(&path), O_CLOEXEC);
    if (fd < 0)
        failure_set(failure, "cannot keep a list of keys in %s ($TMPDIR): %s", directory,
                    strerror(errno));
    else
        unlink(buffer_data(&path));
    buffer_free(&path);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

bool old_cache_check(struct old_cache *cache) {
    FILE *list = create_list(cache->failure);
    bool ok = list && open_all(cache);
    for (size_t i = 0; ok && i < cache->count; i++)
        ok = check_is_distinct(cache, &cache->servers[i]) &&
             check_stats(cache, &cache->servers[i], "stats") &&
             check_stats(cache, &cache->servers[i], "stats settings");
    close_all(cache);
    if (list) (void)fclose(list);
    return ok;
}

/* Every server's keys, one server after another. */
struct key_list {
    FILE *file;
    uint64_t *counts; /* by server */
    bool may_lack_keys;
    struct repeats repeats;
};

/* memcached deadlocks if it is asked for a listing just as its hash table begins to grow. That is
 * within a second of its having 1.5 items for each bucket, unless it has -o no_hashexpand. */
static bool await_growth(struct old_link *link) {
    for (int tries = 0; tries < GROWTH_TRIES; tries++) {
        uint64_t items = 0;
        uint64_t power = 0;
        const char *line = old_link_ask(link, "stats");
        for (; line && starts_with(line, "STAT "); line = old_link_read_line(link, &(size_t){0})) {
            items += read_stat(line, "STAT curr_items ");
            power += read_stat(line, "STAT hash_power_level ");
        }
        if (!line) return false;
        if (!power || power > 32 || items <= UINT64_C(3) << (power - 1)) break;
        usleep(BUSY_PAUSE_US);
    }
    return true;
}

/* Returns the listing's first line. Going by hash misses no item that is used meanwhile, but not
 * every release can. Only one listing or crawl can run at a time, and none while the hash table
 * grows. Newer releases say OK before they find that out. */
static const char *begin_listing(struct old_link *link, struct key_list *list) {
    const char *command = "lru_crawler metadump hash";
    for (int tries = 0;; tries++) {
        const char *line = await_growth(link) ? old_link_ask(link, command) : NULL;
        if (line && strcmp(line, "OK") == 0) line = old_link_read_line(link, &(size_t){0});
        if (!line || tries == BUSY_TRIES) return line;
        if (starts_with(line, "BUSY") || starts_with(line, "ERROR locked")) {
            usleep(BUSY_PAUSE_US);
        } else if (strstr(command, "hash") && (starts_with(line, "BAD") || strstr(line, "ERROR"))) {
            command = "lru_crawler metadump all";
            list->may_lack_keys = true;
        } else {
            return line;
        }
    }
}

static bool list_keys(struct old_cache *cache, size_t server, struct key_list *list) {
    struct old_link *link = &cache->servers[server];
    const char *line = begin_listing(link, list);
    size_t size = line ? strlen(line) : 0;
    for (; line && strcmp(line, "END") != 0; line = old_link_read_line(link, &size)) {
        struct old_key key;
        if (!old_reply_read_key(line, size, &key))
            return old_link_fail(link, "it does not list its keys, but says '%s'", line);
        if (!fwrite_unlocked(&key, 1U + key.size, 1, list->file)) break;
        list->counts[server]++;
        cache->keys_listed++;
    }
    return line && ((!ferror(list->file) && fflush(list->file) == 0) ||
                    failure_set(cache->failure, "cannot keep a list of keys in $TMPDIR: %s",
                                strerror(errno)));
}

static bool fail_to_read_list(struct old_cache *cache) {
    return failure_set(cache->failure, "cannot read the list of keys back");
}

static bool rewind_list(struct old_cache *cache, struct key_list *list) {
    return fseek(list->file, 0, SEEK_SET) == 0 || fail_to_read_list(cache);
}

/* Some keys of the list. */
struct round {
    struct old_key keys[ROUND_KEYS];
    uint64_t hashes[ROUND_KEYS];
    size_t count;

    size_t server; /* which listed them */
    bool asks_all[ROUND_KEYS];
    uint64_t sent_ms;
};

/* Takes the next keys, of which `*left` may be taken. */
static bool read_round(struct old_cache *cache, struct key_list *list, uint64_t *left,
                       struct round *round) {
    round->count = 0;
    for (size_t bytes = 0; *left && round->count < ROUND_KEYS && bytes < ROUND_BYTES; --*left) {
        struct old_key *key = &round->keys[round->count];
        key->size = (uint8_t)getc_unlocked(list->file);
        if (key->size > KEY_MAX_BYTES || !fread(key->data, key->size, 1, list->file))
            return fail_to_read_list(cache);
        round->hashes[round->count++] = hash_bytes(key->data, key->size, 0);
        bytes += key->size * 4U / 3 + REQUEST_OVERHEAD_BYTES;
    }
    return true;
}

static bool find_repeats(struct old_cache *cache, struct key_list *list) {
    repeats_init(&list->repeats, cache->keys_listed);
    struct round *round = must_calloc(1, sizeof *round);
    bool ok = true;
    for (uint64_t left = cache->keys_listed; ok && left;) {
        ok = read_round(cache, list, &left, round);
        for (size_t i = 0; i < round->count; i++) repeats_add(&list->repeats, round->hashes[i]);
    }
    free(round);
    return ok;
}

/* Leaves the list at its start. */
static bool make_list(struct old_cache *cache, struct key_list *list) {
    for (size_t i = 0; i < cache->count; i++) {
        bool ok = old_link_open(&cache->servers[i], cache->access) && list_keys(cache, i, list);
        old_link_close(&cache->servers[i]);
        if (!ok) return false;
    }
    return rewind_list(cache, list) && find_repeats(cache, list) && rewind_list(cache, list);
}

static void put_request(struct buffer *out, const struct old_key *key) {
    bool is_text = true;
    for (size_t i = 0; i < key->size; i++)
        is_text &= (uint8_t)key->data[i] > ' ' && key->data[i] != 0x7f;
    buffer_append(out, "mg ", strlen("mg "));
    if (is_text) {
        buffer_append(out, key->data, key->size);
    } else {
        char *at = buffer_reserve(out, (size_t)2 * KEY_MAX_BYTES);
        buffer_commit(out,
                      at + EVP_EncodeBlock((uint8_t *)at, (const uint8_t *)key->data, key->size));
    }
    const char *flags = is_text ? " v f t u\r\n" : " b v f t u\r\n";
    buffer_append(out, flags, strlen(flags));
}

static bool send_round(struct old_cache *cache, struct key_list *list, struct round *round) {
    if (!read_round(cache, list, &list->counts[round->server], round)) return false;
    for (size_t i = 0; i < round->count; i++)
        round->asks_all[i] =
            list->may_lack_keys || repeats_may_have(&list->repeats, round->hashes[i]);
    struct buffer to_lister = {0};
    struct buffer to_others = {0};
    for (size_t i = 0; i < round->count; i++) {
        put_request(&to_lister, &round->keys[i]);
        if (round->asks_all[i]) put_request(&to_others, &round->keys[i]);
    }
    bool ok = true;
    round->sent_ms = clock_now_ms();
    for (size_t i = 0; ok && i < cache->count; i++) {
        const struct buffer *requests = i == round->server ? &to_lister : &to_others;
        ok = old_link_send(&cache->servers[i], buffer_data(requests), buffer_size(requests));
    }
    buffer_free(&to_lister);
    buffer_free(&to_others);
    return ok;
}

/* What the servers say about one key. */
struct finding {
    struct old_item item;
    const char *value; /* in its server's input */
    size_t first_holder;
    bool is_disputed;
};

static void compare(struct finding *finding, const struct old_item *item, const char *value) {
    struct old_item *first = &finding->item;
    finding->is_disputed |= item->size != first->size || item->flags != first->flags ||
                            memcmp(value, finding->value, item->size) != 0;
    first->is_plain &= item->is_plain;
    if (first->ttl_s < 0 || (item->ttl_s >= 0 && item->ttl_s < first->ttl_s))
        first->ttl_s = item->ttl_s;
}

/* memcached lists keys that it then cannot be asked for, such as a long one that needs base64. */
static bool read_answers(struct old_cache *cache, const struct round *round, size_t index,
                         struct finding *finding) {
    *finding = (struct finding){0};
    size_t end = round->asks_all[index] ? cache->count : round->server + 1;
    for (size_t i = round->asks_all[index] ? 0 : round->server; i < end; i++) {
        struct old_link *link = &cache->servers[i];
        size_t size = 0;
        const char *line = old_link_read_line(link, &size);
        if (!line) return false;
        struct old_item item;
        if (starts_with(line, "CLIENT_ERROR")) continue;
        if (!old_reply_read_item(line, size, &item))
            return old_link_fail(link, "it answered a read with '%s'", line);
        if (!item.is_hit) continue;
        const char *value = old_link_read_bytes(link, item.size);
        if (!value) return false;
        if (finding->value)
            compare(finding, &item, value);
        else
            *finding = (struct finding){.item = item, .value = value, .first_holder = i};
    }
    return true;
}

/* A server's clock counts whole seconds, so a lifetime may be a second less than it says. */
static bool take_round(struct old_cache *cache, const struct round *round, old_item_fn *each,
                       void *context) {
    for (size_t i = 0; i < round->count; i++) {
        const struct old_key *key = &round->keys[i];
        struct finding found;
        if (!read_answers(cache, round, i, &found)) return false;
        cache->keys_done++;
        if (found.is_disputed) {
            cache->disputed += found.first_holder == round->server;
            continue;
        }
        if (!found.value || !found.item.is_plain || !found.item.ttl_s) {
            cache->gone++;
            continue;
        }
        struct record item = {.key = {.data = key->data, .size = key->size},
                              .value = {.data = found.value, .size = found.item.size},
                              .ttl_ms =
                                  found.item.ttl_s < 0 ? TTL_FOREVER : found.item.ttl_s * 1000,
                              .flags = found.item.flags};
        if (!each(context, &item, item.ttl_ms ? clock_now_ms() - round->sent_ms + 1000 : 0))
            return false;
    }
    return true;
}

/* The servers work on one round while the other is passed on. */
static bool read_listed(struct old_cache *cache, struct key_list *list, size_t server,
                        old_item_fn *each, void *context) {
    struct round *rounds = must_calloc(2, sizeof *rounds);
    rounds[0].server = rounds[1].server = server;
    bool ok = open_all(cache) && send_round(cache, list, &rounds[0]);
    for (size_t i = 0; ok && rounds[i].count; i ^= 1)
        ok =
            send_round(cache, list, &rounds[i ^ 1]) && take_round(cache, &rounds[i], each, context);
    close_all(cache);
    free(rounds);
    return ok;
}

bool old_cache_read(struct old_cache *cache, old_item_fn *each, void *context) {
    struct key_list list = {.file = create_list(cache->failure)};
    if (!list.file) return false;
    list.counts = must_calloc(cache->count, sizeof *list.counts);
    bool ok = make_list(cache, &list);
    for (size_t i = 0; ok && i < cache->count; i++)
        ok = read_listed(cache, &list, i, each, context);
    repeats_free(&list.repeats);
    free(list.counts);
    (void)fclose(list.file);
    return ok;
}
