/* The command top: every node's samples, added up by key prefix. */
#include "node/cli/remote.h"
#include "node/cli/table.h"
#include "node/transfer/samples.h"
#include "ring/placement/ring.h"

#include <stdlib.h>
#include <unistd.h>

enum { PREFIXES_SHOWN = 20, HOT_KEYS_SHOWN = 10, FIRST_WAIT_S = 2, LEAST_HOT_SAMPLES = 2 };

struct row {
    char *name;
    double weights[SAMPLE_LAST + 1]; /* by kind */
    double bytes;
    uint32_t samples;
    double rank;
};

struct rows {
    struct row *all;
    size_t count, capacity;
};

struct top {
    struct rows prefixes, keys;
    uint32_t nodes_up, nodes_reporting;
};

static double requests_of(const struct row *row) {
    return row->weights[SAMPLE_HIT] + row->weights[SAMPLE_MISS] + row->weights[SAMPLE_WRITE];
}

/* Not a number if there were no reads. */
static double hit_ratio_of(const struct row *row) {
    double reads = row->weights[SAMPLE_HIT] + row->weights[SAMPLE_MISS];
    return reads > 0 ? row->weights[SAMPLE_HIT] / reads : NAN;
}

/* A row of its own, named by the first `size` bytes of its key. */
static void add_row(struct rows *rows, const struct key_sample *sample, size_t size) {
    if (rows->count == rows->capacity) {
        rows->capacity = (2 * rows->capacity) + 1;
        rows->all = must_realloc(rows->all, rows->capacity, sizeof *rows->all);
    }
    struct buffer name = {0};
    if (size)
        cli_escape_key(&(struct key){.data = sample->key.data, .size = (uint8_t)size}, false,
                       &name);
    buffer_append(&name, "", 1);
    struct row *row = &rows->all[rows->count++];
    *row = (struct row){
        .name = memcpy(must_calloc(buffer_size(&name), 1), buffer_data(&name), buffer_size(&name)),
        .bytes = sample->weight * (double)sample->bytes,
        .samples = 1};
    row->weights[sample->kind] = sample->weight;
    buffer_free(&name);
}

static void add_sample(struct top *top, const struct cli *cli, const struct key_sample *sample) {
    const struct key *key = &sample->key;
    size_t skipped = cli->prefix ? strlen(cli->prefix) : 0;
    if (!key->size || skipped > key->size ||
        (skipped && memcmp(key->data, cli->prefix, skipped) != 0))
        return;
    const char *end =
        memchr(key->data + skipped, cli->delimiter ? cli->delimiter : ':', key->size - skipped);
    add_row(&top->prefixes, sample, end ? (size_t)(end + 1 - key->data) : skipped);
    if (sample->kind != SAMPLE_ITEM && sample->kind != SAMPLE_EVICTION)
        add_row(&top->keys, sample, key->size);
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const struct row *)left)->name, ((const struct row *)right)->name);
}

static int compare_ranks(const void *left, const void *right) {
    const struct row *a = left;
    const struct row *b = right;
    int order = (a->rank < b->rank) - (a->rank > b->rank);
    return order ? order : compare_names(a, b);
}

static void add_up(struct row *sum, const struct row *row) {
    for (size_t kind = 0; kind <= SAMPLE_LAST; kind++) sum->weights[kind] += row->weights[kind];
    sum->bytes += row->bytes;
    sum->samples += row->samples;
}

/* Merges the rows of each name, and ranks them by their share of the bytes and of the requests. */
static void merge_and_rank(struct rows *rows) {
    if (!rows->count) return;
    qsort(rows->all, rows->count, sizeof *rows->all, compare_names);
    struct row total = {0};
    size_t kept = 0;
    for (struct row *row = rows->all; row < rows->all + rows->count; row++) {
        add_up(&total, row);
        if (kept && compare_names(&rows->all[kept - 1], row) == 0) {
            add_up(&rows->all[kept - 1], row);
            free(row->name);
        } else {
            rows->all[kept++] = *row;
        }
    }
    rows->count = kept;
    for (struct row *row = rows->all; row < rows->all + kept; row++)
        row->rank =
            (row->bytes / (total.bytes + 1)) + (requests_of(row) / (requests_of(&total) + 1));
    qsort(rows->all, kept, sizeof *rows->all, compare_ranks);
}

static void free_rows(struct rows *rows) {
    for (size_t i = 0; i < rows->count; i++) free(rows->all[i].name);
    free(rows->all);
}

static enum outcome gather(struct top *top, struct remote *remote) {
    for (uint32_t member = 0; member < remote->ring->member_count; member++) {
        top->nodes_up += remote->ring->members[member].up_since != 0;
        if (!remote_can_ask(remote, member)) continue;
        struct transfer_reply reply;
        enum transfer_verdict verdict =
            remote_ask(remote, member, (struct transfer_request){.kind = TRANSFER_SURVEY}, &reply);
        if (verdict == TRANSFER_FORBIDDEN)
            return cli_fail(remote->cli, OUTCOME_NO, "a node forbids listing keys (-X)");
        if (verdict != TRANSFER_DONE) continue;
        struct wire_reader samples = wire_read(reply.bytes.data, reply.bytes.size);
        for (struct key_sample sample; sample_read(&samples, &sample);)
            add_sample(top, remote->cli, &sample);
        top->nodes_reporting += !samples.failed;
    }
    merge_and_rank(&top->prefixes);
    merge_and_rank(&top->keys);
    return OUTCOME_OK;
}

/* A key that was sampled once may only have been lucky. */
static bool is_hot(const struct top *top, size_t index) {
    return index < top->keys.count && index < HOT_KEYS_SHOWN &&
           top->keys.all[index].samples >= LEAST_HOT_SAMPLES;
}

static json_t *ratio_to_json(double ratio) {
    return isnan(ratio) ? json_null() : json_real(ratio);
}

static json_int_t round_count(double count) {
    return (json_int_t)MIN_OF(count + 0.5, 1e18);
}

static void print_as_json(const struct top *top) {
    json_t *prefixes = json_array();
    for (size_t i = 0; i < top->prefixes.count; i++) {
        const struct row *row = &top->prefixes.all[i];
        json_array_append_new(
            prefixes, json_pack("{ss sI sI sf so sf}", "prefix", row->name, "items",
                                round_count(row->weights[SAMPLE_ITEM]), "bytes",
                                round_count(row->bytes), "requests_per_second", requests_of(row),
                                "hit_ratio", ratio_to_json(hit_ratio_of(row)),
                                "evictions_per_second", row->weights[SAMPLE_EVICTION]));
    }
    json_t *keys = json_array();
    for (size_t i = 0; is_hot(top, i); i++)
        json_array_append_new(keys,
                              json_pack("{ss sf}", "key", top->keys.all[i].name,
                                        "requests_per_second", requests_of(&top->keys.all[i])));
    json_t *document = json_pack("{si si so so}", "nodes_up", (int)top->nodes_up, "nodes_reporting",
                                 (int)top->nodes_reporting, "prefixes", prefixes, "hot_keys", keys);
    (void)json_dumpf(document, stdout, JSON_COMPACT | DOCUMENT_PRECISION);
    putchar('\n');
    json_decref(document);
}

static void print_prefixes(const struct rows *prefixes) {
    static const char *const headings[] = {"PREFIX", "ITEMS",       "MEMORY", "REQUESTS/S",
                                           "HITS",   "EVICTIONS/S", NULL};
    struct table table;
    table_start(&table, headings);
    for (size_t i = 0; i < prefixes->count && i < PREFIXES_SHOWN; i++) {
        const struct row *row = &prefixes->all[i];
        table_add(&table, "%s", row->name[0] ? row->name : "(none)");
        table_add(&table, "%.0f", row->weights[SAMPLE_ITEM]);
        table_add(&table, "%.1f MiB", row->bytes / (1 << 20));
        table_add(&table, "%.0f", requests_of(row));
        if (isnan(hit_ratio_of(row)))
            table_add(&table, "-");
        else
            table_add(&table, "%.0f%%", 100 * hit_ratio_of(row));
        table_add(&table, "%.0f", row->weights[SAMPLE_EVICTION]);
    }
    table_finish(&table, stdout);
    if (prefixes->count > PREFIXES_SHOWN)
        printf("and %zu more\n", prefixes->count - PREFIXES_SHOWN);
}

static void print_as_tables(const struct top *top) {
    static const char *const headings[] = {"HOTTEST KEYS", "REQUESTS/S", NULL};
    printf("Estimates from %u of %u nodes\n\n", top->nodes_reporting, top->nodes_up);
    print_prefixes(&top->prefixes);
    if (!is_hot(top, 0)) return;
    putchar('\n');
    struct table table;
    table_start(&table, headings);
    for (size_t i = 0; is_hot(top, i); i++) {
        table_add(&table, "%s", top->keys.all[i].name);
        table_add(&table, "%.0f", requests_of(&top->keys.all[i]));
    }
    table_finish(&table, stdout);
}

static enum outcome take_turn(struct remote *remote, bool prints, bool repeats) {
    struct top top = {0};
    enum outcome outcome = gather(&top, remote);
    if (outcome == OUTCOME_OK && !top.nodes_reporting && !repeats)
        outcome = cli_fail(remote->cli, OUTCOME_UNREACHABLE, "no node answers: %s",
                           remote->last_failure.text);
    if (outcome == OUTCOME_OK && prints && remote->cli->json) {
        print_as_json(&top);
    } else if (outcome == OUTCOME_OK && prints) {
        if (isatty(STDOUT_FILENO)) printf("\033[H\033[J");
        print_as_tables(&top);
    }
    free_rows(&top.prefixes);
    free_rows(&top.keys);
    return outcome;
}

/* The first turn only has the nodes start noting keys. */
enum outcome cli_top(struct cli *cli) {
    bool repeats = cli->watch || (isatty(STDOUT_FILENO) && !cli->json);
    struct remote remote = {.cli = cli};
    enum outcome outcome = remote_open(&remote);
    if (outcome == OUTCOME_OK) outcome = take_turn(&remote, false, repeats);
    while (outcome == OUTCOME_OK) {
        sleep(repeats ? 1 : FIRST_WAIT_S);
        remote_refresh(&remote);
        outcome = take_turn(&remote, true, repeats);
        if (!repeats || fflush(stdout) != 0) break;
    }
    remote_close(&remote);
    return outcome;
}
