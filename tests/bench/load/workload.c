#include "tests/bench/load/workload.h"

#include "base/check.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    APPENDED_BYTES = 8,
    NUMBER_BYTES = 19,     /* values up to this size are digits, so that incr takes them */
    SLICE_GAP_BYTES = 257, /* between the starts of other values */
};

/* Above 0 and below 1. */
static double draw_unit(struct random *random) {
    return ((double)(random_next(random) >> 12) + 0.5) / 0x1p52;
}

/* Sizes in Facebook's ETC pool (Atikoglu et al., SIGMETRICS 2012): a generalized extreme value
 * distribution for keys, and for values a few tiny sizes and a generalized Pareto tail. */
static uint32_t draw_etc_key_bytes(struct random *random) {
    double bytes = 30.7984 + 8.20449 * (pow(-log(draw_unit(random)), -0.078688) - 1) / 0.078688;
    return (uint32_t)fmin(fmax(bytes, KEY_BYTES_MIN), KEY_BYTES_MAX);
}

static uint32_t draw_etc_value_bytes(struct random *random) {
    double share = draw_unit(random);
    if (share < 0.178) return 2;
    if (share < 0.270) return 3;
    if (share < 0.360) return 11;
    if (share < 0.440) return random_below(random, 15);
    return (uint32_t)fmin(15 + 214.476 * (pow(draw_unit(random), -0.348238) - 1) / 0.348238, 1e6);
}

/* The integral of rank^-exponent, and its inverse. */
static double zipf_area(double exponent, double rank) {
    return exponent == 1 ? log(rank) : pow(rank, 1 - exponent) / (1 - exponent);
}

static double zipf_rank(double exponent, double area) {
    return exponent == 1 ? exp(area) : pow(area * (1 - exponent), 1 / (1 - exponent));
}

/* Rejection-inversion (Hoermann and Derflinger, 1996), which is exact and needs no table. */
static uint32_t draw_zipf(struct workload *workload) {
    double exponent = workload->plan->zipf, span = workload->zipf_high - workload->zipf_low;
    for (;;) {
        double area = workload->zipf_low + span * draw_unit(&workload->random);
        double rank = fmax(1, round(zipf_rank(exponent, area)));
        if (area >= zipf_area(exponent, rank + 0.5) - pow(rank, -exponent)) return (uint32_t)rank;
    }
}

static uint32_t draw_key_number(struct workload *workload) {
    const struct plan *plan = workload->plan;
    if (plan->fill) return workload->filled++;
    if (plan->zipf == 0) return random_below(&workload->random, (uint32_t)plan->keys);
    /* A large prime scatters the ranks, so that hot keys were not stored next to each other. */
    return (uint32_t)(draw_zipf(workload) * UINT64_C(2654435761) % (uint64_t)plan->keys);
}

static enum verb draw_verb(struct workload *workload) {
    if (workload->plan->fill) return VERB_SET;
    long left = random_below(&workload->random, workload->mix_total);
    enum verb verb = VERB_GET;
    while ((left -= workload->plan->mix[verb]) >= 0) verb++;
    return verb;
}

/* The random bytes are too many for a server's dictionary to learn. */
static void draw_values(struct workload *workload, size_t largest, struct random *random) {
    size_t digits = WORKLOAD_SHAPES + NUMBER_BYTES;
    size_t size = digits + (size_t)WORKLOAD_SHAPES * SLICE_GAP_BYTES + largest;
    workload->bytes = must_calloc(size, 1);
    for (size_t i = 0; i < size; i++)
        workload->bytes[i] =
            (char)(i < digits ? '1' + random_below(random, 9) : random_below(random, 256));
    for (size_t i = 0; i < WORKLOAD_SHAPES; i++) {
        bool is_number = workload->shapes[i].value_bytes <= NUMBER_BYTES;
        workload->shapes[i].value =
            workload->bytes + (is_number ? i : digits + i * SLICE_GAP_BYTES);
    }
}

/* A file with too few values is gone through again. */
static void read_values(struct workload *workload, const char *path) {
    FILE *file = fopen(path, "r");
    if (!file || fseek(file, 0, SEEK_END)) err(2, "%s", path);
    size_t size = (size_t)ftell(file);
    workload->bytes = must_calloc(size + APPENDED_BYTES, 1);
    if (fseek(file, 0, SEEK_SET) || fread(workload->bytes, 1, size, file) != size || fclose(file))
        err(2, "%s", path);

    char *at = workload->bytes, *end = at + size;
    for (size_t i = 0; i < WORKLOAD_SHAPES; i++) {
        unsigned long bytes = strtoul(at == end ? workload->bytes : at, &at, 10);
        if (*at++ != ':' || bytes > (size_t)(end - at))
            errx(2, "%s: value %zu is not SIZE:BYTES", path, i + 1);
        workload->shapes[i].value = at;
        workload->shapes[i].value_bytes = (uint32_t)bytes;
        at += bytes;
    }
}

void workload_init(struct workload *workload, const struct plan *plan) {
    *workload = (struct workload){.plan = plan, .random = {(uint64_t)plan->seed}};
    for (size_t verb = 0; verb < VERB_COUNT; verb++)
        workload->mix_total += (uint32_t)plan->mix[verb];
    workload->zipf_low = zipf_area(plan->zipf, 1.5) - 1;
    workload->zipf_high = zipf_area(plan->zipf, (double)plan->keys + 0.5);

    struct random fixed = {0}; /* every run must agree on what a key holds */
    size_t largest = APPENDED_BYTES;
    for (size_t i = 0; i < WORKLOAD_SHAPES; i++) {
        workload->shapes[i].key_bytes =
            plan->etc_sizes ? draw_etc_key_bytes(&fixed) : (uint32_t)plan->key_bytes;
        workload->shapes[i].value_bytes =
            plan->etc_sizes ? draw_etc_value_bytes(&fixed) : (uint32_t)plan->value_bytes;
        largest = MAX_OF(largest, workload->shapes[i].value_bytes);
    }
    if (*plan->values_path)
        read_values(workload, plan->values_path);
    else
        draw_values(workload, largest, &fixed);
}

void workload_free(struct workload *workload) {
    free(workload->bytes);
}

void workload_set_verb(struct workload *workload, struct call *call, enum verb verb) {
    const struct list *ttls = &workload->plan->ttls;
    call->verb = verb;
    if (verb <= VERB_GETS) return;
    call->ttl = (uint32_t)ttls->items[random_below(&workload->random, (uint32_t)ttls->count)];
    if (verb > VERB_APPEND) return;
    size_t shape = call->keys[0].number % WORKLOAD_SHAPES;
    call->value = workload->shapes[shape].value;
    call->value_bytes = verb == VERB_APPEND ? APPENDED_BYTES : workload->shapes[shape].value_bytes;
}

bool workload_draw(struct workload *workload, struct call *call) {
    const struct plan *plan = workload->plan;
    if (plan->fill && workload->filled == plan->keys) return false;
    enum verb verb = draw_verb(workload);
    uint32_t key_count = verb == VERB_GET ? (uint32_t)plan->width : 1;
    *call = (struct call){.keys = call->keys, .key_count = key_count};
    for (size_t i = 0; i < key_count; i++) {
        uint32_t number = draw_key_number(workload);
        call->keys[i] =
            (struct load_key){number, workload->shapes[number % WORKLOAD_SHAPES].key_bytes};
    }
    workload_set_verb(workload, call, verb);
    return true;
}

bool workload_is_right(const struct workload *workload, const struct reply *hit) {
    if (workload->plan->mix[VERB_INCR] || workload->plan->mix[VERB_APPEND]) return true;
    size_t shape = codec_key_number(hit->key_end) % WORKLOAD_SHAPES;
    return hit->value_bytes == workload->shapes[shape].value_bytes &&
           !memcmp(hit->value, workload->shapes[shape].value, hit->value_bytes);
}
