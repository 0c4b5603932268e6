#define ZDICT_STATIC_LINKING_ONLY /* the stable trainer tries many settings, at many times the     \
                                     cost */
#include "store/compression/training.h"

#include <string.h>
#include <zdict.h>

enum {
    HOLD_OUT_ONE_IN = 16,
    EXAMPLE_BYTES = 256 << 10,
    MIN_SAMPLE_ITEMS = 2 * HOLD_OUT_ONE_IN,
    SAMPLE_BYTES_PER_COUNTER = 24,
    SEGMENT_BYTES = 500,
    TRAINER_HASH_BITS = 16,
    TABLE_BYTES = 1024,      /* a dictionary's header and entropy tables take less */
    MIN_GAIN_PERCENT = 10,   /* over no packing */
    MIN_ADVANCE_PERCENT = 4, /* over the rival */
};

/* Counts the items that have a run, as in the frequent-items algorithm of Misra and Gries. Runs
 * that collide wear each other down, so a count can be too low but never too high. */
struct __attribute__((packed)) run_counter {
    uint64_t run;
    uint16_t last_item;
    uint8_t items, strength;
};

struct run_counts {
    struct run_counter *counters;
    uint32_t size;
};

_Static_assert(SHARED_RUN_BYTES == sizeof(uint64_t), "a run is compared as one word");

static uint64_t run_at(const char *bytes) {
    uint64_t run;
    memcpy(&run, bytes, sizeof run);
    return run;
}

static struct run_counter *counter_for(const struct run_counts *counts, uint64_t run) {
    return &counts->counters[(run * UINT64_C(0x9e3779b97f4a7c15) >> 32) * counts->size >> 32];
}

static void count_runs(const struct run_counts *counts, struct value value, uint16_t item) {
    for (size_t at = 0; at + SHARED_RUN_BYTES <= value.size; at++) {
        uint64_t run = run_at(value.data + at);
        struct run_counter *counter = counter_for(counts, run);
        if (counter->items == SHARED_BY_ITEMS) continue;
        if (!counter->strength) {
            *counter = (struct run_counter){run, item, 1, 1};
        } else if (counter->run != run) {
            counter->strength--;
        } else if (counter->last_item != item) {
            counter->last_item = item;
            counter->items++;
            counter->strength += 4;
        }
    }
}

/* Copies the bytes that lie in some shared run, and returns how many. */
static size_t copy_shared_runs(const struct run_counts *counts, struct value value, char *to) {
    size_t size = 0;
    for (size_t at = 0, shared_end = 0; at < value.size; at++) {
        if (at + SHARED_RUN_BYTES <= value.size) {
            uint64_t run = run_at(value.data + at);
            const struct run_counter *counter = counter_for(counts, run);
            if (counter->run == run && counter->items == SHARED_BY_ITEMS)
                shared_end = at + SHARED_RUN_BYTES;
        }
        if (at < shared_end) to[size++] = value.data[at];
    }
    return size;
}

/* Values one after another, as zstd takes its samples. */
struct lessons {
    char *bytes;
    size_t *sizes;
    uint32_t count;
};

/* The shared runs of each value. They overwrite the sample, to save memory. */
static struct lessons reduce_to_shared_runs(struct pack_batch *sample) {
    struct run_counts counts = {.size = sample->used / SAMPLE_BYTES_PER_COUNTER};
    counts.counters = must_calloc(counts.size, sizeof *counts.counters);
    for (uint32_t i = 0; i < sample->count; i++)
        count_runs(&counts, pack_batch_value(sample, &sample->items[i]), (uint16_t)i);

    struct lessons lessons = {sample->bytes, must_calloc(sample->count, sizeof(size_t)),
                              sample->count};
    char *to = lessons.bytes;
    for (uint32_t i = 0; i < sample->count; i++) {
        lessons.sizes[i] =
            copy_shared_runs(&counts, pack_batch_value(sample, &sample->items[i]), to);
        to += lessons.sizes[i];
    }
    free(counts.counters);
    return lessons;
}

/* A copy of some whole values. */
static struct lessons copy_examples(const struct pack_batch *sample) {
    size_t capacity = MIN_OF(sample->used, EXAMPLE_BYTES);
    struct lessons lessons = {must_realloc(NULL, capacity, 1),
                              must_calloc(sample->count, sizeof(size_t)), 0};
    for (size_t used = 0; lessons.count < sample->count; lessons.count++) {
        struct value value = pack_batch_value(sample, &sample->items[lessons.count]);
        if (value.size > capacity - used) break;
        value_copy(value, lessons.bytes + used);
        lessons.sizes[lessons.count] = value.size;
        used += value.size;
    }
    return lessons;
}

/* The content comes from the shared runs, and the entropy tables from whole values: they count only
 * how often each byte and each length occurs. Values that share nothing get only the tables. */
static struct dictionary *train_values(struct pack_batch *sample, size_t max_bytes) {
    size_t capacity = MIN_OF(max_bytes, sample->used / 8) + TABLE_BYTES;
    char *content = must_calloc(capacity, 1);
    struct lessons examples = copy_examples(sample);
    struct lessons runs = reduce_to_shared_runs(sample);
    ZDICT_fastCover_params_t settings = {.k = SEGMENT_BYTES,
                                         .d = SHARED_RUN_BYTES,
                                         .f = TRAINER_HASH_BITS,
                                         .accel = 1,
                                         .zParams.compressionLevel = PACKING_LEVEL};
    size_t size = ZDICT_trainFromBuffer_fastCover(content, capacity, runs.bytes, runs.sizes,
                                                  runs.count, settings);
    size_t start = ZDICT_isError(size) ? size : ZDICT_getDictHeaderSize(content, size);
    if (ZDICT_isError(start)) {
        start = 0;
        size = TABLE_BYTES / 4;
    }
    size =
        ZDICT_finalizeDictionary(content, capacity, content + start, size - start, examples.bytes,
                                 examples.sizes, examples.count, settings.zParams);
    free(examples.bytes);
    free(examples.sizes);
    free(runs.sizes);
    if (!ZDICT_isError(size)) return dictionary_create(must_realloc(content, size, 1), size);
    free(content);
    return NULL;
}

struct training_key {
    const char *data;
    struct pack_batch_item *item;
};

static int compare_keys(const void *left, const void *right) {
    const struct training_key *a = left;
    const struct training_key *b = right;
    int order = memcmp(a->data, b->data, MIN_OF(a->item->key_size, b->item->key_size));
    return order ? order : a->item->key_size - b->item->key_size;
}

/* A key that was written again may be there again, and would seem to share its secrets. So this
 * empties the values of repeats, and returns the distinct keys in order. */
static struct training_key *sort_keys(struct pack_batch *sample, size_t *count) {
    struct training_key *keys = must_calloc(sample->count, sizeof *keys);
    for (size_t i = 0; i < sample->count; i++)
        keys[i] =
            (struct training_key){pack_batch_key(sample, &sample->items[i]), &sample->items[i]};
    qsort(keys, sample->count, sizeof *keys, compare_keys);
    *count = 0;
    for (size_t i = 0; i < sample->count; i++) {
        if (*count && !compare_keys(&keys[*count - 1], &keys[i]))
            keys[i].item->value_size = 0;
        else
            keys[(*count)++] = keys[i];
    }
    return keys;
}

static int compare_prefixes(const void *left, const void *right) {
    const struct key_prefix *a = left;
    const struct key_prefix *b = right;
    return a->size != b->size ? b->size - a->size : memcmp(a->bytes, b->bytes, a->size);
}

static struct key_prefix common_prefix(struct training_key a, struct training_key b) {
    struct key_prefix prefix = {0};
    size_t most = MIN_OF(MIN_OF(a.item->key_size, b.item->key_size), sizeof prefix.bytes);
    for (; prefix.size < most && a.data[prefix.size] == b.data[prefix.size]; prefix.size++)
        prefix.bytes[prefix.size] = a.data[prefix.size];
    return prefix;
}

/* The prefixes are what all the keys have in common, then each half of them in sorted order, then
 * each quarter, and so on. */
static void train_prefixes(const struct training_key *keys, size_t count,
                           struct key_prefix prefixes[KEY_PREFIXES]) {
    struct key_prefix *next = prefixes;
    for (size_t parts = 1; parts < KEY_PREFIXES && count / parts > SHARED_BY_ITEMS; parts *= 2)
        for (size_t part = 0; part < parts; part++)
            *next++ =
                common_prefix(keys[count * part / parts], keys[count * (part + 1) / parts - 1]);
    qsort(prefixes, KEY_PREFIXES, sizeof *prefixes, compare_prefixes);
}

/* What the items would take, packed with the dictionary if there is one. */
static size_t measure(const struct pack_batch *batch, const struct dictionary *dictionary) {
    ZSTD_CCtx *context = dictionary_create_pack_context();
    size_t bytes = 0;
    for (const struct pack_batch_item *item = batch->items; item < batch->items + batch->count;
         item++) {
        char buffer[SAMPLE_VALUE_BYTES + PACKING_SLACK_BYTES];
        struct value packed;
        bytes += item->key_size + item->value_size;
        if (!dictionary ||
            !dictionary_pack(dictionary, context, pack_batch_value(batch, item), buffer, &packed) ||
            packed.size + sizeof(struct packing) >= item->value_size)
            continue;
        uint32_t prefix =
            dictionary_find_prefix(dictionary, pack_batch_key(batch, item), item->key_size);
        bytes -= item->value_size - packed.size - sizeof(struct packing) +
                 dictionary->prefixes[prefix].size;
    }
    ZSTD_freeCCtx(context);
    return bytes;
}

/* The last items are held out of the training, so that they can judge its result. */
struct dictionary *training_run(struct pack_batch *sample, size_t max_bytes,
                                const struct dictionary *rival) {
    CHECK(sample->count <= UINT16_MAX);
    if (sample->count < MIN_SAMPLE_ITEMS) return NULL;
    size_t key_count;
    struct training_key *keys = sort_keys(sample, &key_count);
    struct key_prefix prefixes[KEY_PREFIXES] = {0};
    train_prefixes(keys, key_count, prefixes);
    free(keys);

    struct pack_batch held_out = *sample;
    held_out.count /= HOLD_OUT_ONE_IN;
    sample->count -= held_out.count;
    held_out.items += sample->count;
    struct dictionary *dictionary = train_values(sample, max_bytes);
    if (!dictionary) return NULL;
    memcpy(dictionary->prefixes, prefixes, sizeof prefixes);
    size_t margin_percent = rival ? MIN_ADVANCE_PERCENT : MIN_GAIN_PERCENT;
    if (measure(&held_out, dictionary) * 100 < measure(&held_out, rival) * (100 - margin_percent))
        return dictionary;
    dictionary_drop(dictionary);
    return NULL;
}

size_t training_count_bytes(const struct pack_batch *sample) {
    size_t counter_bytes = sample->used / SAMPLE_BYTES_PER_COUNTER * sizeof(struct run_counter);
    size_t trainer_bytes = (size_t)12 << TRAINER_HASH_BITS;
    return EXAMPLE_BYTES + MAX_OF(counter_bytes, trainer_bytes);
}

/* Of 64 random bytes about 57 are distinct. Text has some 30, and base64 41. */
bool training_looks_random(struct value value) {
    enum { GLANCES = 4, GLANCE_BYTES = 16 };
    unsigned char bytes[GLANCES * GLANCE_BYTES];
    uint32_t part_bytes = value.size / GLANCES;
    uint32_t step = MIN_OF(part_bytes, GLANCE_BYTES);
    for (uint32_t i = 0; i < GLANCES; i++)
        value_copy_part(value, (i + 1) * part_bytes - step, step, (char *)bytes + (size_t)i * step);
    bool seen[UINT8_MAX + 1] = {0};
    uint32_t distinct = 0;
    for (uint32_t i = 0; i < GLANCES * step; i++) {
        distinct += !seen[bytes[i]];
        seen[bytes[i]] = true;
    }
    return distinct * 4 > GLANCES * step * 3;
}
