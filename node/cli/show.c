/* The subcommands that only look. */
#include "node/cli/cli.h"
#include "node/cli/table.h"
#include "store/request.h"

#include <unistd.h>

static void print_json(const json_t *document, size_t layout) {
    (void)json_dumpf(document, stdout, layout | DOCUMENT_PRECISION);
    putchar('\n');
}

static void print_line(const char *before, const char *text) {
    printf("%s", before);
    print_plain(stdout, text);
    putchar('\n');
}

/* Only the whole is shown as 100%. */
static void add_percent(struct table *table, double fraction) {
    if (isnan(fraction))
        table_add(table, "-");
    else if (fraction >= 1)
        table_add(table, "100%%");
    else
        table_add(table, "%.1f%%", MIN_OF(100 * fraction, 99.9));
}

static double stat_of(const json_t *node, const char *name) {
    return field_number(json_object_get(node, "stats"), name);
}

static void add_usage(struct table *table, double used, double limit) {
    bool large = limit >= 1 << 30;
    double unit = large ? 1 << 30 : 1 << 20;
    if (isnan(used) || limit <= 0)
        table_add(table, "-");
    else
        table_add(table, "%.1f/%.*f %s", used / unit, large, limit / unit, large ? "GiB" : "MiB");
}

/* The hit ratio since the `earlier` status, if that has the same run of this node. */
static double hit_ratio(const json_t *node, const json_t *earlier) {
    const json_t *now = json_object_get(node, "stats");
    const json_t *nodes = json_object_get(earlier, "nodes");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *then = json_object_get(json_array_get(nodes, i), "stats");
        double hits = field_number(now, "get_hits") - field_number(then, "get_hits");
        double misses = field_number(now, "get_misses") - field_number(then, "get_misses");
        if (strcmp(field_text(json_array_get(nodes, i), "id"), field_text(node, "id")) == 0 &&
            field_number(now, "uptime") >= field_number(then, "uptime") && hits >= 0 && misses >= 0)
            return hits + misses > 0 ? hits / (hits + misses) : NAN;
    }
    return field_number(node, "hit_ratio");
}

static void add_state(struct table *table, const json_t *node) {
    const char *state = field_text(node, "state");
    if (field_text(node, "obstacle")[0])
        table_add(table, "%s (%s)", state, field_text(node, "obstacle"));
    else if (json_is_true(json_object_get(node, "disk_failing")))
        table_add(table, "%s (disk)", state);
    else if (stat_of(node, "extstore_files_failing") > 0)
        table_add(table, "%s (disk tier)", state);
    else
        table_add(table, "%s%s", state,
                  json_is_true(json_object_get(node, "awaited")) ? " (awaited)" : "");
}

static void print_summary(const json_t *status) {
    print_plain(stdout, field_text(status, "state"));
    printf(": %lld of %zu nodes up, copies %lld, epoch %lld", field_integer(status, "nodes_up"),
           json_array_size(json_object_get(status, "nodes")), field_integer(status, "copies"),
           field_integer(status, "epoch"));
    long long gateways = field_integer(status, "gateways");
    if (gateways) printf(", %lld %s", gateways, gateways == 1 ? "gateway" : "gateways");
    if (field_integer(status, "vnodes_short"))
        printf(", %lld of %lld vnodes short of a copy", field_integer(status, "vnodes_short"),
               field_integer(status, "vnodes"));
    long long awaited = field_integer(status, "nodes_awaited");
    if (awaited) printf(", waiting for %lld %s", awaited, awaited == 1 ? "node" : "nodes");
    if (field_integer(status, "wait_left_seconds"))
        printf(" (%lld s left)", field_integer(status, "wait_left_seconds"));
    if (field_text(status, "upgrade")[0]) printf(", upgrade under way");
    print_line(", as seen from ", field_text(status, "node"));
}

static void print_sizing(const json_t *curve) {
    for (size_t i = 0; i < json_array_size(curve); i++) {
        const json_t *point = json_array_get(curve, i);
        printf("%s %gx %.1f%%",
               i ? "," : "\nHit ratio by memory:", field_number(point, "memory_factor"),
               100 * field_number(point, "hit_ratio"));
    }
    if (json_array_size(curve)) putchar('\n');
}

static void print_status(const json_t *status, const json_t *earlier) {
    const json_t *nodes = json_object_get(status, "nodes");
    bool has_disks = false;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        has_disks |= stat_of(json_array_get(nodes, i), "extstore_limit_maxbytes") > 0;
    const char *headings[] = {"NAME",
                              "ADDRESS",
                              "STATE",
                              "ZONE",
                              "ROLE",
                              "SHARE",
                              "MEMORY",
                              "HITS",
                              "REFILL",
                              "VERSION",
                              has_disks ? "DISK" : NULL,
                              NULL};
    print_summary(status);
    putchar('\n');

    struct table table;
    table_start(&table, headings);
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        table_add(&table, "%s", field_text(node, "name"));
        table_add(&table, "%s", field_text(node, "address"));
        add_state(&table, node);
        table_add(&table, "%s", field_text(node, "zone"));
        table_add(&table, "%s", field_text(node, "role"));
        add_percent(&table, field_number(node, "share"));
        add_usage(&table, field_number(node, "memory_bytes"), stat_of(node, "limit_maxbytes"));
        add_percent(&table, hit_ratio(node, earlier));
        add_percent(&table, field_number(node, "refill"));
        table_add(&table, "%s", field_text(node, "version"));
        if (has_disks)
            add_usage(&table, stat_of(node, "extstore_bytes_used"),
                      stat_of(node, "extstore_limit_maxbytes"));
    }
    table_finish(&table, stdout);
    print_sizing(json_object_get(status, "sizing"));
    if (field_text(status, "advice")[0]) print_line("\n", field_text(status, "advice"));
}

/* It outlasts the node's restarts, and ends at a signal, a wrong key or a closed output. */
static enum outcome watch_status(struct cli *cli) {
    json_t *earlier = NULL;
    enum outcome outcome = OUTCOME_OK;
    for (bool first = true;; first = false, sleep(1)) {
        json_t *status = NULL;
        outcome = cli_ask(cli, &(struct admin_request){.kind = ADMIN_STATUS}, &status);
        if (outcome == OUTCOME_WRONG_KEY) break;
        if (cli->json) {
            if (!status) status = json_pack("{so}", "error", text_to_json(cli->failure.text));
            print_json(status, JSON_COMPACT);
        } else {
            printf("%s", isatty(STDOUT_FILENO) ? "\033[H\033[J" : first ? "" : "\n");
            if (status)
                print_status(status, earlier);
            else
                print_line("", cli->failure.text);
        }
        json_decref(earlier);
        earlier = status;
        if (fflush(stdout) != 0) break;
    }
    json_decref(earlier);
    return outcome;
}

enum outcome cli_status(struct cli *cli) {
    if (cli->watch) return watch_status(cli);
    json_t *status = NULL;
    enum outcome outcome = cli_ask(cli, &(struct admin_request){.kind = ADMIN_STATUS}, &status);
    if (outcome != OUTCOME_OK) return outcome;
    if (cli->json)
        print_json(status, JSON_INDENT(2));
    else
        print_status(status, NULL);
    outcome = strcmp(field_text(status, "state"), "ok") == 0 ? OUTCOME_OK : OUTCOME_NO;
    json_decref(status);
    return outcome;
}

static void print_location(const json_t *location) {
    static const char *const headings[] = {"COPY", "NAME", "ADDRESS", "STATE", "ZONE", NULL};
    static const char *const texts[] = {"copy", "name", "address", "state", "zone"};
    const json_t *copies = json_object_get(location, "copies");
    printf("vnode %lld, epoch %lld\n\n", field_integer(location, "vnode"),
           field_integer(location, "epoch"));
    struct table table;
    table_start(&table, headings);
    for (size_t i = 0; i < json_array_size(copies); i++)
        for (size_t t = 0; t < COUNT_OF(texts); t++)
            table_add(&table, "%s", field_text(json_array_get(copies, i), texts[t]));
    table_finish(&table, stdout);
}

enum outcome cli_locate(struct cli *cli) {
    struct admin_request request = {
        .kind = ADMIN_LOCATE, .key = cli->operand, .key_size = strlen(cli->operand)};
    if (request.key_size > KEY_MAX_BYTES)
        return cli_fail(cli, OUTCOME_USAGE, "a key has at most %d bytes", KEY_MAX_BYTES);
    json_t *location = NULL;
    enum outcome outcome = cli_ask(cli, &request, &location);
    if (outcome != OUTCOME_OK) return outcome;
    if (cli->json)
        print_json(location, JSON_INDENT(2));
    else
        print_location(location);
    if (!json_array_size(json_object_get(location, "copies")))
        outcome = cli_fail(cli, OUTCOME_NO, "no node holds this key's vnode");
    json_decref(location);
    return outcome;
}

enum outcome cli_show_config(struct cli *cli) {
    static const char *const headings[] = {"SETTING", "VALUE", "CHANGED BY", NULL};
    static const char *const settings[][2] = {
        {"copies", "warmring config --copies"},
        {"max_value_bytes", "warmring config --max-item-size"},
        {"hash_tag", "a new cluster with another --hash-tag"},
    };
    json_t *status = NULL;
    enum outcome outcome = cli_ask(cli, &(struct admin_request){.kind = ADMIN_VIEW}, &status);
    if (outcome != OUTCOME_OK) return outcome;
    if (strcmp(field_text(status, "state"), "forming") == 0) {
        outcome = cli_fail(cli, OUTCOME_NO, "the node is not part of a cluster yet");
    } else if (cli->json) {
        json_t *config = json_object();
        for (size_t i = 0; i < COUNT_OF(settings); i++)
            json_object_set(config, settings[i][0], json_object_get(status, settings[i][0]));
        print_json(config, JSON_INDENT(2));
        json_decref(config);
    } else {
        struct table table;
        table_start(&table, headings);
        for (size_t i = 0; i < COUNT_OF(settings); i++) {
            table_add(&table, "%s", settings[i][0]);
            if (json_is_integer(json_object_get(status, settings[i][0])))
                table_add(&table, "%lld", field_integer(status, settings[i][0]));
            else
                table_add(&table, "%s", field_text(status, settings[i][0]));
            table_add(&table, "%s", settings[i][1]);
        }
        table_finish(&table, stdout);
    }
    json_decref(status);
    return outcome;
}
