#include "store/packer.h"

#include "base/state_machine.h"
#include "store/alloc.h"
#include "store/compression/training.h"
#include "store/pack_hand.h"
#include "store/repack.h"
#include "store/unpack.h"

enum {
    MIN_MEMORY_BYTES = 8 << 20, /* in less, the working memory would eat most of the gain */
    SHORT_SHARE = 8,            /* memory is short when one part in this many is free, or less */
    FIRST_TRAINING_BYTES = 5 << 20, /* or this much, so that starting to pack evicts nothing */
    CODE_BYTES = 640 << 10, /* zstd's own pages, and the stack of the thread that runs jobs */
    BATCH_SHARE = 256,
    MIN_VALUE_BYTES = 32,
    FRUITLESS_ITEMS = 128, /* in a row that are not worth packing, after which it rests */
    INSTALL_ITEMS = 64,    /* in one step */
    INSTALL_BYTES = 64 << 10,
};

/* Durations on the packer's clock, which ticks for each 256th of the memory that is written. */
enum {
    ROUND_TICKS = 3,     /* between rounds, each of which reads the whole index */
    BEHIND_TICKS = 8,    /* of refill that no round has covered; see packer_is_behind */
    SAMPLING_TICKS = 32, /* at most */
    FRUITLESS_TICKS = 32,
    EPOCH_TICKS = 8 * POLICY_TICKS_PER_FILL, /* between whole rounds */
};

_Static_assert(ROUND_TICKS < BEHIND_TICKS, "a refill that waits has made a round due");

/*  RESTING <-> COLLECTING -> PACKING -> INSTALLING -> RESTING <-> TRAINING
 *
 * A round goes on from RESTING where it stopped. In PACKING and TRAINING a job is running, and owns
 * the batch, the sample, the context and the dictionaries' encoders. */
enum packer_state { RESTING, COLLECTING, PACKING, INSTALLING, TRAINING };

static const state_set packer_moves[] = {
    [RESTING] = STATE(COLLECTING) | STATE(TRAINING),
    [COLLECTING] = STATE(RESTING) | STATE(PACKING),
    [PACKING] = STATE(INSTALLING),
    [INSTALLING] = STATE(RESTING),
    [TRAINING] = STATE(RESTING),
};

struct pack_round {
    struct pack_hand hand;
    uint64_t next_tick;    /* when the next is due */
    uint64_t refill_ticks; /* at the start of this one */
    uint64_t epoch_tick;
    uint32_t epoch, fruitless_items;
    bool is_under_way;
};

/* While the sample is open, it gets a copy of each item of the band that the hand meets. */
struct training {
    struct pack_batch sample;
    uint64_t due_tick; /* 0 once the sample is full */
    uint32_t band, number;
    struct dictionary *result;
};

struct packer {
    struct store *store;
    enum packer_state state;
    uint64_t tick, ticked_ms, next_tidy_ms;
    uint32_t max_value_bytes;
    struct pack_round round;
    struct training training;

    struct pack_batch batch;
    bool is_batch_full;
    uint32_t installed; /* of the batch's items */
    ZSTD_CCtx *context;
    uint64_t heap_bytes;

    bool is_job_running;
    _Atomic uint64_t covered_refill_ticks; /* UINT64_MAX while packing gains nothing */
};

static void move_to(struct packer *packer, enum packer_state state) {
    STATE_MOVE(packer_moves, packer->state, state);
}

/* A value must fit a shard's value cache, or a hot one would be decompressed for every read. */
struct packer *packer_create(struct store *store) {
    if (store->config.compression == COMPRESSION_OFF ||
        store->config.memory_bytes < MIN_MEMORY_BYTES)
        return NULL;
    struct packer *packer = must_calloc(1, sizeof *packer);
    packer->store = store;
    packer->max_value_bytes = (uint32_t)MIN_OF(unpack_cache_bytes(store) / 2, PACKED_MAX_BYTES);
    packer->round.epoch = 1;
    return packer;
}

static void close_batch(struct packer *packer) {
    pack_batch_close(&packer->batch);
    ZSTD_freeCCtx(packer->context);
    packer->context = NULL;
}

void packer_destroy(struct packer *packer) {
    if (!packer) return;
    close_batch(packer);
    pack_batch_close(&packer->training.sample);
    dictionary_drop(packer->training.result);
    free(packer);
}

static bool is_short(const struct store *store) {
    uint64_t memory_bytes = store->config.memory_bytes;
    uint64_t for_training = MIN_OF(memory_bytes / 3, (uint64_t)FIRST_TRAINING_BYTES);
    return (uint64_t)arena_count_free(&store->arena) << store->arena.page_shift <=
           MAX_OF(memory_bytes / SHORT_SHARE, for_training);
}

static uint64_t count_refill_ticks(const struct store *store) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < store->shard_count; i++)
        bytes += relaxed_load(&store->shards[i].refilled_bytes);
    return bytes / (store->config.memory_bytes / POLICY_TICKS_PER_FILL);
}

bool packer_is_behind(const struct packer *packer) {
    if (!is_short(packer->store)) return false;
    uint64_t covered = atomic_load_explicit(&packer->covered_refill_ticks, memory_order_relaxed);
    return covered != UINT64_MAX && count_refill_ticks(packer->store) > covered + BEHIND_TICKS;
}

bool store_run_job(struct store *store) {
    struct packer *packer = store->packer;
    const struct catalog *catalog = &store->catalog;
    struct training *training = &packer->training;
    if (packer->state == PACKING) {
        pack_batch_run(&packer->batch, catalog->dictionaries, packer->context);
    } else {
        CHECK(packer->state == TRAINING);
        training->result =
            training_run(&training->sample, catalog_dictionary_bytes(catalog, training->band),
                         catalog->dictionaries[catalog->bands[training->band].dictionary]);
    }
    return packer->state == TRAINING;
}

void store_finish_job(struct store *store) {
    CHECK(store->packer->is_job_running);
    store->packer->is_job_running = false;
}

static uint64_t count_heap_bytes(const struct packer *packer) {
    const struct store *store = packer->store;
    const struct pack_batch *sample = &packer->training.sample;
    uint64_t bytes = catalog_count_bytes(&store->catalog);
    if (bytes || sample->capacity)
        bytes += CODE_BYTES + unpack_count_bytes(store) * store->shard_count;
    if (packer->state == TRAINING) bytes += training_count_bytes(sample);
    bytes += sample->used + sample->count * sizeof *sample->items; /* the rest is untouched */
    return bytes + pack_batch_count_bytes(&packer->batch) + ZSTD_sizeof_CCtx(packer->context);
}

static void start_job(struct packer *packer, enum packer_state state) {
    const struct store_config *config = &packer->store->config;
    move_to(packer, state);
    packer->heap_bytes = count_heap_bytes(packer);
    packer->is_job_running = config->start_job != NULL;
    if (config->start_job)
        config->start_job(config->job_context);
    else
        store_run_job(packer->store);
}

/* Sets `value`, if the raw item may be worth packing. */
static bool is_promising(const struct packer *packer, struct shard *shard, const struct item *item,
                         struct value *value) {
    uint32_t size = item_value_size(item);
    if (size < MIN_VALUE_BYTES || size > packer->max_value_bytes) return false;
    *value = item_stored_value(&shard->slab, item, &shard->borrowed);
    return !training_looks_random(*value);
}

static bool add_to(struct packer *packer, struct pack_batch *batch, const struct item *item,
                   struct value value, uint32_t size, uint32_t dictionary) {
    char buffer[KEY_MAX_BYTES];
    struct key key = item_key(&packer->store->catalog.prefixes, item, buffer);
    return pack_batch_add(batch, &key, value, size, dictionary);
}

static void add_to_sample(struct packer *packer, const struct item *item, struct value value) {
    struct training *training = &packer->training;
    if (training->sample.capacity && catalog_band_of(value.size) == training->band &&
        !add_to(packer, &training->sample, item, value, MIN_OF(value.size, SAMPLE_VALUE_BYTES), 0))
        training->due_tick = 0;
}

static void open_batch(struct packer *packer) {
    uint64_t bytes = MIN_OF(packer->store->config.memory_bytes / BATCH_SHARE, PACKED_MAX_BYTES);
    pack_batch_open(&packer->batch,
                    (uint32_t)MAX_OF(bytes, packer->max_value_bytes) + KEY_MAX_BYTES);
    packer->context = dictionary_create_pack_context();
}

static bool take_for_batch(void *context, struct shard *shard, const struct item *item) {
    struct packer *packer = context;
    struct catalog *catalog = &packer->store->catalog;
    struct value value;
    if (item->packed) {
        if (!(catalog->doomed >> item_packing(item).dictionary & 1)) return true;
        value = unpack_value(shard, item, NULL, false);
    } else if (!is_promising(packer, shard, item, &value) ||
               !catalog_meet(catalog, value.size, packer->tick)) {
        return catalog->doomed || ++packer->round.fruitless_items < FRUITLESS_ITEMS;
    }
    packer->round.fruitless_items = 0;
    uint32_t dictionary = catalog->bands[catalog_band_of(value.size)].dictionary;
    if (dictionary || item->packed) {
        if (!packer->context) open_batch(packer);
        packer->is_batch_full =
            !add_to(packer, &packer->batch, item, value, value.size, dictionary);
    }
    if (!packer->is_batch_full && !item->packed) add_to_sample(packer, item, value);
    return !packer->is_batch_full;
}

/* A new dictionary is marked in every vnode that has items, and a flush clears a vnode's marks. So
 * the marks are all gone after flush_all, in whatever order it reaches the vnodes. */
static void start_sampling(struct packer *packer) {
    struct store *store = packer->store;
    struct training *training = &packer->training;
    for (struct shard *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
        shard_lock(shard);
        for (uint32_t i = 0, vnode = shard->index.first_vnode; i < shard->index.vnode_count;
             i++, vnode++) {
            uint16_t *marks = &store->pack_marks[vnode].dictionaries;
            *marks &= (uint16_t)~(1U << training->number);
            if (index_count_items(&store->index, vnode))
                *marks |= (uint16_t)(1U << training->number);
        }
        shard_unlock(shard);
    }
    training->due_tick = packer->tick + SAMPLING_TICKS;
    pack_batch_open(&training->sample, catalog_sample_bytes(&store->catalog));
}

/* Drops a sample or dictionaries that are no longer needed, and with the last one all working
 * memory. */
static void tidy(struct packer *packer) {
    struct store *store = packer->store;
    struct training *training = &packer->training;
    if (!catalog_count_bytes(&store->catalog) && !training->sample.capacity) return;
    uint64_t items[DICTIONARY_SLOTS] = {0};
    uint32_t marked = 0;
    for (struct shard *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
        shard_lock(shard);
        for (uint32_t number = 0; number < DICTIONARY_SLOTS; number++)
            items[number] += shard->slab.packed.items[number];
        for (uint32_t i = 0; i < shard->index.vnode_count; i++)
            marked |= store->pack_marks[shard->index.first_vnode + i].dictionaries;
        shard_unlock(shard);
    }
    if (!(marked >> training->number & 1) || !is_short(store)) pack_batch_close(&training->sample);
    catalog_tidy(&store->catalog, items, ~marked);
    if (catalog_count_bytes(&store->catalog)) return;
    close_batch(packer);
    if (store->config.compression == COMPRESSION_FORCED) return;
    for (struct shard *shard = store->shards; shard < store->shards + store->shard_count; shard++) {
        shard_lock(shard);
        unpack_close(shard);
        shard_unlock(shard);
    }
}

static void start_epoch(struct packer *packer) {
    packer->round.epoch = MAX_OF(packer->round.epoch + 1, 1);
    packer->round.epoch_tick = packer->tick;
}

static void start_round(struct packer *packer) {
    struct pack_round *round = &packer->round;
    if (packer->tick - round->epoch_tick >= EPOCH_TICKS) start_epoch(packer);
    round->hand.first_vnode = pack_hand_vnode(&round->hand, packer->store);
    round->hand.vnodes_done = 0;
    round->next_tick = packer->tick + ROUND_TICKS;
    round->refill_ticks = count_refill_ticks(packer->store);
    round->fruitless_items = 0;
    round->is_under_way = true;
}

/* Starts whatever is due. */
static void rest(struct packer *packer, uint64_t now_ms) {
    struct store *store = packer->store;
    struct pack_round *round = &packer->round;
    if (now_ms >= packer->next_tidy_ms) {
        packer->next_tidy_ms = now_ms + PACKER_TIDY_MS;
        tidy(packer);
        if (store->catalog.doomed && !round->is_under_way) {
            start_epoch(packer);
            start_round(packer);
        }
    }
    struct training *training = &packer->training;
    if (!training->sample.capacity && is_short(store) &&
        catalog_plan_training(&store->catalog, packer->tick, &training->band, &training->number))
        start_sampling(packer);
    if (training->sample.capacity && packer->tick >= training->due_tick) {
        start_job(packer, TRAINING);
    } else if (is_short(store) || store->catalog.doomed) {
        if (!round->is_under_way && packer->tick >= round->next_tick) start_round(packer);
        if (round->is_under_way) move_to(packer, COLLECTING);
    }
}

static void collect(struct packer *packer, uint64_t now_ms) {
    struct store *store = packer->store;
    struct pack_round *round = &packer->round;
    packer->is_batch_full = false;
    pack_hand_step(&round->hand, store,
                   &(struct pack_visitor){take_for_batch, packer, round->epoch}, now_ms);
    bool is_fruitless = round->fruitless_items >= FRUITLESS_ITEMS;
    if (is_fruitless || pack_hand_is_round(&round->hand, store)) {
        round->is_under_way = false;
        if (is_fruitless) round->next_tick = packer->tick + FRUITLESS_TICKS;
        atomic_store_explicit(&packer->covered_refill_ticks,
                              is_fruitless ? UINT64_MAX : round->refill_ticks,
                              memory_order_relaxed);
    }
    if (!packer->batch.count)
        move_to(packer, RESTING);
    else if (packer->is_batch_full || !round->is_under_way)
        start_job(packer, PACKING);
}

static void install(struct packer *packer, uint64_t now_ms) {
    struct store *store = packer->store;
    struct pack_batch *batch = &packer->batch;
    const struct pack_batch_item *first = &batch->items[packer->installed];
    const struct pack_batch_item *end =
        batch->items + MIN_OF(packer->installed + INSTALL_ITEMS, batch->count);
    struct shard *shard = shard_of(store, first->vnode);
    shard_lock(shard);
    shard_set_time(shard, now_ms);
    for (const struct pack_batch_item *item = first;
         item < end && item->offset - first->offset < INSTALL_BYTES &&
         shard_of(store, item->vnode) == shard;
         item++) {
        catalog_count_gain(&store->catalog, item->value_size,
                           item->dictionary ? item->packed_size : item->value_size);
        repack_from_batch(shard, batch, item);
        packer->installed++;
    }
    shard_unlock(shard);
    if (packer->installed < batch->count) return;
    packer->installed = 0;
    pack_batch_clear(batch);
    move_to(packer, RESTING);
}

/* The hand has passed over items that had no dictionary, or a poor one. */
static void finish_training(struct packer *packer) {
    struct training *training = &packer->training;
    if (training->result) {
        start_epoch(packer);
        start_round(packer);
        atomic_store_explicit(&packer->covered_refill_ticks, 0, memory_order_relaxed);
    }
    catalog_finish_training(&packer->store->catalog, training->band, training->number,
                            training->result, packer->tick);
    training->result = NULL;
    pack_batch_close(&training->sample);
    move_to(packer, RESTING);
}

static void advance(struct packer *packer, uint64_t now_ms) {
    switch (packer->state) {
    case RESTING:
        rest(packer, now_ms);
        break;
    case COLLECTING:
        collect(packer, now_ms);
        break;
    case PACKING:
        move_to(packer, INSTALLING);
        break;
    case INSTALLING:
        install(packer, now_ms);
        break;
    case TRAINING:
        finish_training(packer);
        break;
    }
}

/* While it rests, it looks at the clock about as often as that has lately ticked. */
uint64_t packer_step(struct packer *packer, uint64_t now_ms) {
    struct store *store = packer->store;
    uint64_t tick = count_refill_ticks(store);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) tick += pools_tick(&store->pools, pool);
    if (tick != packer->tick) packer->ticked_ms = now_ms;
    packer->tick = tick;

    bool was_resting = packer->state == RESTING;
    if (!packer->is_job_running) advance(packer, now_ms);
    if (!packer->is_job_running) packer->heap_bytes = count_heap_bytes(packer);
    if (alloc_withhold(store, packer->heap_bytes, now_ms)) return 0;
    if (packer->is_job_running) return MAINTAIN_IDLE_MS;

    bool has_work = packer->round.is_under_way && (is_short(store) || store->catalog.doomed);
    if (!was_resting || packer->state != RESTING || has_work) return 0;
    bool is_keen = is_short(store) && packer->round.fruitless_items < FRUITLESS_ITEMS;
    uint64_t still_ms = now_ms - MIN_OF(now_ms, packer->ticked_ms);
    if (is_short(store) || arena_is_scarce(&store->arena))
        still_ms = MIN_OF(still_ms, (uint64_t)PACKER_ALERT_MS);
    return MAX_OF(still_ms, is_keen ? 1 : (uint64_t)PACKER_CALM_MS);
}
