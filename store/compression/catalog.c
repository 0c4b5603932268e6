#include "store/compression/catalog.h"

#include "base/check.h"

#include <stdlib.h>

enum {
    MAX_SAMPLE_BYTES = 2 << 20,
    MAX_REPLACED = 6,
    WINDOW_ITEMS = 256,
    DRIFT_PERCENT = 8,
    RETRAIN_AFTER_MEMORIES =
        32,           /* of values met; a new format can happen to gain as much as the old */
    RETRY_TICKS = 32, /* doubled after each failure, up to: */
    MAX_DOUBLINGS_TO_REPLACE = 3,
    MAX_DOUBLINGS_TO_START = 5,
};

static const struct {
    uint32_t max_value_bytes, max_dictionary_bytes;
} band_limits[BANDS] = {{256, 30 << 10}, {2048, 110 << 10}, {UINT32_MAX, 110 << 10}};

void catalog_init(struct catalog *catalog, uint64_t memory_bytes) {
    *catalog = (struct catalog){.memory_bytes = memory_bytes};
}

static void put(struct catalog *catalog, uint32_t number, struct dictionary *dictionary) {
    dictionary_drop(catalog->dictionaries[number]);
    catalog->dictionaries[number] = dictionary;
    catalog->prefixes.tables[number] = dictionary ? dictionary->prefixes : NULL;
    catalog->doomed &= ~(1U << number);
}

void catalog_destroy(struct catalog *catalog) {
    for (uint32_t number = 0; number < DICTIONARY_SLOTS; number++) put(catalog, number, NULL);
}

/* Its content is zeros, and its prefixes are the ASCII characters. */
void catalog_add_forced(struct catalog *catalog) {
    enum { CONTENT_BYTES = 64 };
    struct dictionary *dictionary = dictionary_create(must_calloc(CONTENT_BYTES, 1), CONTENT_BYTES);
    for (int i = 0; i < KEY_PREFIXES - 1; i++)
        dictionary->prefixes[i] = (struct key_prefix){1, {(char)i}};
    put(catalog, FORCED_DICTIONARY, dictionary);
}

uint32_t catalog_band_of(uint32_t value_size) {
    uint32_t band = 0;
    while (value_size > band_limits[band].max_value_bytes) band++;
    return band;
}

uint32_t catalog_sample_bytes(const struct catalog *catalog) {
    return (uint32_t)MIN_OF(catalog->memory_bytes / 16, MAX_SAMPLE_BYTES);
}

uint32_t catalog_dictionary_bytes(const struct catalog *catalog, uint32_t band) {
    return MIN_OF(catalog_sample_bytes(catalog) / 32, band_limits[band].max_dictionary_bytes);
}

bool catalog_meet(struct catalog *catalog, uint32_t value_size, uint64_t tick) {
    struct band *band = &catalog->bands[catalog_band_of(value_size)];
    band->met_bytes += value_size;
    return band->dictionary || tick >= band->retry_tick;
}

void catalog_count_gain(struct catalog *catalog, uint32_t value_size, uint32_t packed_size) {
    struct band *band = &catalog->bands[catalog_band_of(value_size)];
    struct gain_window *window = &band->window;
    window->bytes += value_size;
    window->packed_bytes += packed_size;
    if (++window->items < WINDOW_ITEMS || window->bytes < catalog_sample_bytes(catalog) / 4) return;
    band->last_share = (uint32_t)(window->packed_bytes * 1024 / window->bytes) + 1;
    if (!band->usual_share) band->usual_share = band->last_share;
    *window = (struct gain_window){0};
}

static bool needs_training(const struct catalog *catalog, const struct band *band, uint64_t tick) {
    if (tick < band->retry_tick || band->met_bytes < catalog_sample_bytes(catalog) / 4)
        return false;
    uint32_t drift = (uint32_t)abs((int)band->last_share - (int)band->usual_share);
    return !band->dictionary || drift > band->usual_share * DRIFT_PERCENT / 100 + 1 ||
           band->met_bytes > catalog->memory_bytes * RETRAIN_AFTER_MEMORIES;
}

bool catalog_plan_training(const struct catalog *catalog, uint64_t tick, uint32_t *band,
                           uint32_t *number) {
    for (*number = 1; catalog->dictionaries[*number];)
        if (++*number == FORCED_DICTIONARY) return false;
    for (*band = 0; *band < BANDS; ++*band)
        if (needs_training(catalog, &catalog->bands[*band], tick)) return true;
    return false;
}

static void retire_current(struct catalog *catalog, struct band *band) {
    if (band->dictionary) dictionary_retire(catalog->dictionaries[band->dictionary]);
    *band = (struct band){0};
}

/* A dictionary that no longer gains a tenth is retired even with no successor. */
void catalog_finish_training(struct catalog *catalog, uint32_t band, uint32_t number,
                             struct dictionary *dictionary, uint64_t tick) {
    struct band *own = &catalog->bands[band];
    if (dictionary || own->last_share > 1024 * 9 / 10) retire_current(catalog, own);
    if (dictionary) {
        put(catalog, number, dictionary);
        own->dictionary = number;
    } else {
        uint32_t most = own->dictionary ? MAX_DOUBLINGS_TO_REPLACE : MAX_DOUBLINGS_TO_START;
        own->failures = MIN_OF(own->failures + 1, most);
    }
    own->usual_share = own->last_share;
    own->met_bytes = 0;
    own->retry_tick = tick + ((uint64_t)RETRY_TICKS << own->failures);
}

void catalog_tidy(struct catalog *catalog, const uint64_t items[DICTIONARY_SLOTS],
                  uint32_t unwanted) {
    for (struct band *band = catalog->bands; band < catalog->bands + BANDS; band++)
        if (band->dictionary && unwanted >> band->dictionary & 1) retire_current(catalog, band);

    uint32_t replaced = 0;
    uint32_t least_used = 0;
    for (uint32_t number = 1; number < FORCED_DICTIONARY; number++) {
        const struct dictionary *dictionary = catalog->dictionaries[number];
        if (!dictionary || dictionary->encoder) continue;
        catalog->doomed |= unwanted & 1U << number;
        if (!items[number]) put(catalog, number, NULL);
        if (!items[number] || catalog->doomed >> number & 1) continue;
        if (!replaced++ || items[number] < items[least_used]) least_used = number;
    }
    if (replaced > MAX_REPLACED) catalog->doomed |= 1U << least_used;
}

size_t catalog_count_bytes(const struct catalog *catalog) {
    size_t bytes = 0;
    for (uint32_t number = 1; number < FORCED_DICTIONARY; number++)
        if (catalog->dictionaries[number])
            bytes += dictionary_count_bytes(catalog->dictionaries[number]);
    return bytes;
}
