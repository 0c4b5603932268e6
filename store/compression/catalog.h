/* The dictionaries in use, and when to train another.
 *
 * Values fall into bands by size, which keeps most kinds apart: sessions, rows, pages. Each band
 * has at most one current dictionary. It is trained when the band has shown enough bytes, and again
 * when the gain changes, as it does when an application changes its format. A dictionary that was
 * replaced stays until its last item has gone. One that is "doomed" is to have its items repacked.
 *
 * One thread makes all calls. `tick` counts 256ths of the memory that have been written. */
#pragma once

#include "store/compression/dictionary.h"

enum {
    BANDS = 3,
    FORCED_DICTIONARY = DICTIONARY_SLOTS - 1, /* see catalog_add_forced */
};

struct band {
    uint32_t dictionary; /* its current one, or 0 */
    uint32_t failures;   /* trainings in a row that gave nothing better */
    uint64_t retry_tick; /* there is no training before it */
    uint64_t met_bytes;  /* since the last training */

    /* Bytes after packing for each 1,024 before: as usual, and in the last window. 0 is unknown. */
    uint32_t usual_share, last_share;
    struct gain_window {
        uint64_t items, bytes, packed_bytes;
    } window;
};

/* Any thread may read the first two, for a dictionary that one of its shard's items uses. */
struct catalog {
    struct dictionary *dictionaries[DICTIONARY_SLOTS];
    struct prefix_tables prefixes;
    struct band bands[BANDS];
    uint32_t doomed; /* a bit for each dictionary */
    uint64_t memory_bytes;
};

void catalog_init(struct catalog *catalog, uint64_t memory_bytes);
void catalog_destroy(struct catalog *catalog);

/* For tests: adds a dictionary that needs no training and stays, as FORCED_DICTIONARY. */
void catalog_add_forced(struct catalog *catalog);

uint32_t catalog_band_of(uint32_t value_size);

/* How much to sample for a training, and the largest dictionary to make of it. */
uint32_t catalog_sample_bytes(const struct catalog *catalog);
uint32_t catalog_dictionary_bytes(const struct catalog *catalog, uint32_t band);

/* Counts a value that may be worth packing. False if its band has lately proved not to be. */
bool catalog_meet(struct catalog *catalog, uint32_t value_size, uint64_t tick);

/* Counts what packing made of a value. */
void catalog_count_gain(struct catalog *catalog, uint32_t value_size, uint32_t packed_size);

/* Whether a training is due. If so, it gives the band, and a free number for the dictionary. */
bool catalog_plan_training(const struct catalog *catalog, uint64_t tick, uint32_t *band,
                           uint32_t *number);

/* Takes over the dictionary, which is NULL if the training gave nothing better. */
void catalog_finish_training(struct catalog *catalog, uint32_t band, uint32_t number,
                             struct dictionary *dictionary, uint64_t tick);

/* Given how many items use each dictionary, drops those that are no longer needed. The `unwanted`
 * ones are doomed, as is the least used if too many were replaced. */
void catalog_tidy(struct catalog *catalog, const uint64_t items[DICTIONARY_SLOTS],
                  uint32_t unwanted);

/* The heap memory of the trained dictionaries; 0 if there are none. */
size_t catalog_count_bytes(const struct catalog *catalog);
