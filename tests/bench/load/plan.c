#include "tests/bench/load/plan.h"

#include "base/check.h"

#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

struct flag {
    const char *name;
    void (*parse)(char *text, void *field); /* NULL for a switch */
    size_t offset;
    const char *initial, *help;
};

static void parse_real(char *text, void *field) {
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value <= 1e9))
        errx(2, "%s is not a number from 0 to 1000000000", text);
    *(double *)field = value;
}

static void parse_whole(char *text, void *field) {
    double value;
    parse_real(text, &value);
    *(long *)field = (long)value;
}

static void parse_list(char *text, void *field) {
    struct list *list = field;
    list->count = 0;
    for (char *item; (item = strsep(&text, ","));) {
        if (list->count == PLAN_LIST_MAX) errx(2, "a list has at most %d items", PLAN_LIST_MAX);
        parse_whole(item, &list->items[list->count++]);
    }
}

static void parse_servers(char *text, void *field) {
    struct servers *servers = field;
    for (char *port; (port = strsep(&text, ","));) {
        const char *host = strsep(&port, ":");
        struct sockaddr_in address = {.sin_family = AF_INET};
        if (!port || !inet_pton(AF_INET, host, &address.sin_addr) ||
            servers->count == PLAN_LIST_MAX)
            errx(2, "--servers takes up to %d of IPV4_ADDRESS:PORT", PLAN_LIST_MAX);
        long number;
        parse_whole(port, &number);
        address.sin_port = htons((uint16_t)number);
        servers->items[servers->count++] = address;
    }
}

static void parse_mix(char *text, void *field) {
    static const char *const names[VERB_COUNT] = {
        [VERB_GET] = "get",       [VERB_SET] = "set",    [VERB_ADD] = "add",
        [VERB_GETS] = "cas",      [VERB_INCR] = "incr",  [VERB_APPEND] = "append",
        [VERB_DELETE] = "delete", [VERB_TOUCH] = "touch"};
    long *mix = memset(field, 0, VERB_COUNT * sizeof(long)), total = 0;
    for (char *weight; (weight = strsep(&text, ","));) {
        const char *name = strsep(&weight, "=");
        size_t verb = 0;
        while (verb < VERB_COUNT && (!names[verb] || strcmp(names[verb], name) != 0)) verb++;
        if (verb == VERB_COUNT) errx(2, "no verb %s", name);
        mix[verb] = 1;
        if (weight) parse_whole(weight, &mix[verb]);
        total += mix[verb];
    }
    if (!total) errx(2, "the mix is empty");
}

static void parse_codec(char *text, void *field) {
    const struct codec *codecs[] = {&codec_text, &codec_meta, &codec_binary};
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        if (strcmp(codecs[i]->name, text) != 0) continue;
        *(const struct codec **)field = codecs[i];
        return;
    }
    errx(2, "no protocol %s", text);
}

static void parse_path(char *text, void *field) {
    if (snprintf(field, PATH_MAX, "%s", text) >= PATH_MAX) errx(2, "a path is too long");
}

#define AT(member) offsetof(struct plan, member)
static const struct flag flags[] = {
    {"servers", parse_servers, AT(servers), NULL, "IPV4_ADDRESS:PORT,..."},
    {"pids", parse_list, AT(pids), NULL, "the processes whose CPU time counts"},
    {"protocol", parse_codec, AT(codec), "text", "text, meta or binary"},
    {"tls", NULL, AT(tls), NULL, "use TLS, trusting any certificate"},
    {"connections", parse_whole, AT(connections), "32", "spread evenly over the servers"},
    {"reconnect", NULL, AT(reconnect), NULL, "make a new connection for each batch"},
    {"depth", parse_whole, AT(depth), "1", "requests in a batch"},
    {"width", parse_whole, AT(width), "1", "keys in a get"},
    {"rate", parse_real, AT(rate), "0", "batches a second; 0 sends as fast as replies come"},
    {"seconds", parse_real, AT(seconds), "3", "how long to run; SIGTERM ends it sooner"},
    {"mix", parse_mix, AT(mix), "get=9,set=1",
     "weights of get, set, add, cas (a gets, then a cas), incr, append, touch and delete"},
    {"fill", NULL, AT(fill), NULL, "instead of the mix, set each key once and end"},
    {"set-misses", NULL, AT(set_misses), NULL, "set the key of a single get that misses"},
    {"keys", parse_whole, AT(keys), "1000000", "how many keys there are"},
    {"zipf", parse_real, AT(zipf), "0", "the exponent of their popularity; 0 is uniform"},
    {"key-bytes", parse_whole, AT(key_bytes), "20", "from 10 to 250"},
    {"value-bytes", parse_whole, AT(value_bytes), "100", "the size of each value"},
    {"etc-sizes", NULL, AT(etc_sizes), NULL, "instead, the sizes of Facebook's ETC pool"},
    {"values", parse_path, AT(values_path), NULL,
     "instead of random values, those in this file, each as SIZE:BYTES"},
    {"ttls", parse_list, AT(ttls), "0", "lifetimes in seconds, each as likely as the others"},
    {"seed", parse_whole, AT(seed), "1", "for the choice of keys and verbs"},
    {"timeline-ms", parse_whole, AT(timeline_ms), "0", "also print a line for each such interval"},
};

static void set_flag(struct plan *plan, const struct flag *flag, const char *text) {
    void *field = (char *)plan + flag->offset;
    if (!flag->parse) {
        *(bool *)field = true;
        return;
    }
    char *copy = strdup(text);
    CHECK(copy);
    flag->parse(copy, field);
    free(copy);
}

static _Noreturn void exit_with_usage(void) {
    fputs("usage: load --servers A,B,... [FLAG...]\n", stderr);
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        fprintf(stderr, "  --%-12s %-12s %s\n", flag->name, flag->initial ? flag->initial : "",
                flag->help);
    exit(2);
}

void plan_parse(struct plan *plan, int argc, char **argv) {
    struct option options[COUNT_OF(flags) + 1] = {0};
    *plan = (struct plan){0};
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        options[i] = (struct option){.name = flags[i].name, .has_arg = flags[i].parse != NULL};
        if (flags[i].initial) set_flag(plan, &flags[i], flags[i].initial);
    }
    for (int found, index; (found = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (found) exit_with_usage();
        set_flag(plan, &flags[index], optarg);
    }
    if (optind < argc || !plan->servers.count || !plan->connections || !plan->depth ||
        !plan->width || !plan->keys || plan->key_bytes < KEY_BYTES_MIN ||
        plan->key_bytes > KEY_BYTES_MAX)
        exit_with_usage();
}
