/* A store with a clock, and one call for each thing that tests do with it. */
#pragma once

#include "base/check.h"
#include "base/random.h"
#include "store/prefetch.h"
#include "tests/unit/store/ram_disk.h"
#include "tests/unit/unit.h"

#define KIB(count) ((uint32_t)(count) << 10)
#define MIB(count) ((uint32_t)(count) << 20)

struct cache {
    struct store *store;
    struct store_config config;
    struct prefetcher ahead;
    struct ram_disk *disk; /* or NULL; it is served after each call */
    bool outruns_disk;     /* then it is served only while a write pauses for it */
    uint64_t now_ms;
    bool one_vnode;     /* as if every key had the same hash tag */
    struct cache *copy; /* is sent every write's record, and every touch notice */
    uint64_t touch_notices, resends, parkings;
    uint8_t last_record_kind;
    char *value; /* of the last result that had bytes, with a NUL after them */
    char key[KEY_MAX_BYTES + 1];
};

/* Fields of `config` that are zero get the server's defaults, but 64 vnodes. A disk needs
 * only the count and sizes of its files. */
struct cache *cache_open(struct store_config config);
#define CACHE_OPEN(...) cache_open((struct store_config){__VA_ARGS__})

/* Closes the copy too. It checks that flushing everything frees every page and record. */
void cache_close(struct cache *cache);

struct key cache_key(const struct cache *cache, const char *text);

/* A key of 20 bytes, which lasts until the next. */
const char *cache_name(struct cache *cache, char family, uint32_t number);

/* Runs a request as a server would. A `value` without a size is a C string. A `key.guess`
 * replaces the right one. */
struct result cache_run(struct cache *cache, const char *key, struct request request);
#define RUN(cache, key, ...) cache_run(cache, key, (struct request){__VA_ARGS__})

/* The part of that which needs the lock, though it lets go of it to unpack. Returns whether the
 * request was a write. The caller drops `request->load`. */
bool cache_run_locked(struct cache *cache, struct request *request, struct result *result,
                      struct record *record);

bool cache_is_on_disk(struct cache *cache, const char *key);

/* The value, or "(miss)". */
const char *cache_get(struct cache *cache, const char *key);

/* Sets keys `first` to `first + count - 1` of a family; each must be stored. */
struct key_range {
    char family;
    uint32_t first, count, value_size;
    int32_t ttl_s;
};
void cache_fill(struct cache *cache, struct key_range batch);

/* How many of them are there, without counting as a use. */
uint32_t cache_count(struct cache *cache, struct key_range batch);

/* Gets each, and sets those that miss. Returns the hits. */
uint32_t cache_read_through(struct cache *cache, struct key_range batch);

/* Lets time pass, calling store_maintain only when it asks. */
void cache_wait(struct cache *cache, uint64_t duration_ms);

void cache_flush(struct cache *cache, uint64_t at_ms);

enum apply_result cache_apply(struct cache *cache, struct record record);

/* Scans one cache into the other. */
void cache_refill(struct cache *from, struct cache *to);

struct store_stats cache_stats(const struct cache *cache);

/* Bytes that differ with the seed and along their length. */
void fill_with_pattern(char *bytes, size_t size, uint64_t seed);
