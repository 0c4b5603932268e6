#include "store/survey.h"

#include "store/timers.h"

#include <stdlib.h>

enum {
    EVENTS_OF_STORE = 2048,
    LEAST_EVENTS_OF_SHARD = 64,
    MOST_ITEMS = 4096,
    ITEMS_OF_VNODE = 256
};

struct survey {
    struct store *store;
    const bool *is_wanted;
    uint64_t now_ms;
    key_sample_fn *each;
    void *context;
    uint64_t items, most_items; /* met in this pass */
    double item_weight;         /* 0 in the pass that only counts */
};

void survey_note_request(struct shard *shard, const struct request *request) {
    if (request->op == OP_INSPECT) return;
    struct index_place place;
    const struct item *item = index_find(&shard->store->index, &request->key, &place);
    bool is_there = item && !item->tombstone && item->deadline > shard->tick;
    uint8_t kind = request->op != OP_GET ? SAMPLE_WRITE : is_there ? SAMPLE_HIT : SAMPLE_MISS;
    trail_add(&shard->requests, &request->key, kind, shard->now_ms);
}

void survey_stop(struct shard *shard) {
    free(shard->requests.events);
    free(shard->pools.victims.events);
    shard->requests = shard->pools.victims = (struct trail){0};
}

static struct trail start_trail(const struct shard *shard) {
    uint32_t capacity =
        MAX_OF(EVENTS_OF_STORE / shard->store->shard_count, (uint32_t)LEAST_EVENTS_OF_SHARD);
    return (struct trail){.events = must_realloc(NULL, capacity, sizeof(struct trail_event)),
                          .capacity = capacity,
                          .since_ms = shard->now_ms};
}

/* A ring that has wrapped covers only the time since its oldest event. */
static void pass_trail(const struct survey *survey, const struct shard *shard,
                       const struct trail *trail) {
    bool has_victims = trail == &shard->pools.victims;
    uint64_t from_ms = trail->added > trail->capacity
                           ? trail->events[trail->added % trail->capacity].at_ms
                           : trail->since_ms;
    uint64_t span_ms =
        MIN_OF(shard->now_ms - MIN_OF(from_ms, shard->now_ms), (uint64_t)SURVEY_WINDOW_MS);
    bool samples_all = has_victims || shard->store->config.compression == COMPRESSION_FORCED;
    double weight = (samples_all ? 1 : MEAN_SAMPLE_GAP) * 1000.0 / (double)MAX_OF(span_ms, 1);
    for (uint64_t i = 0; i < MIN_OF(trail->added, trail->capacity); i++) {
        const struct trail_event *event = &trail->events[i];
        if (event->at_ms + span_ms < shard->now_ms ||
            (has_victims && !survey->is_wanted[event->vnode]))
            continue;
        survey->each(survey->context,
                     &(struct key_sample){.kind = has_victims ? SAMPLE_EVICTION : event->kind,
                                          .key = {.data = event->key, .size = event->key_size},
                                          .weight = weight});
    }
}

static void pass_events(const struct survey *survey, struct shard *shard) {
    shard_lock(shard);
    shard_set_time(shard, survey->now_ms);
    if (!shard->requests.events) {
        shard->requests = start_trail(shard);
        shard->pools.victims = start_trail(shard);
    }
    shard->surveyed_ms = shard->now_ms;
    pass_trail(survey, shard, &shard->requests);
    pass_trail(survey, shard, &shard->pools.victims);
    shard_unlock(shard);
}

/* An item on disk has no key here. */
static void pass_item(struct survey *survey, const struct item *item) {
    if (survey->items == survey->most_items) return;
    survey->items++;
    if (survey->item_weight <= 0 || item->tombstone || item_is_stub(item)) return;
    const struct slab *slab = &shard_of(survey->store, item->vnode)->slab;
    char buffer[KEY_MAX_BYTES];
    survey->each(survey->context,
                 &(struct key_sample){.kind = SAMPLE_ITEM,
                                      .key = item_key(slab->prefixes, item, buffer),
                                      .weight = survey->item_weight,
                                      .bytes = item_footprint(slab, item) + SLOT_BYTES});
}

/* Returns how many items the wanted vnodes have in all. */
static uint64_t pass_items(struct survey *survey) {
    struct store *store = survey->store;
    uint64_t total = survey->items = 0;
    for (uint32_t vnode = 0; vnode < store->config.vnodes; vnode++) {
        if (!survey->is_wanted[vnode]) continue;
        shard_lock(shard_of(store, vnode));
        uint64_t count = index_count_items(&store->index, vnode);
        survey->most_items = MIN_OF(survey->items + ITEMS_OF_VNODE, (uint64_t)MOST_ITEMS);
        uint64_t cursor = 0;
        for (bool has_more = count; has_more && survey->items < survey->most_items;
             has_more = cursor) {
            struct index_finds finds;
            cursor = index_scan(&store->index, vnode, cursor, 1, &finds);
            for (uint32_t i = 0; i < finds.count; i++) pass_item(survey, finds.items[i]);
        }
        shard_unlock(shard_of(store, vnode));
        total += count;
    }
    return total;
}

void store_survey(struct store *store, const bool *is_wanted, uint64_t now_ms, key_sample_fn *each,
                  void *context) {
    struct survey survey = {
        .store = store, .is_wanted = is_wanted, .now_ms = now_ms, .each = each, .context = context};
    for (uint32_t i = 0; i < store->shard_count; i++) pass_events(&survey, &store->shards[i]);
    uint64_t total = pass_items(&survey);
    if (!survey.items) return;
    survey.item_weight = (double)total / (double)survey.items;
    pass_items(&survey);
}
