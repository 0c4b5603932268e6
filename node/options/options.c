/* Finds each option on the command line and in the environment, then checks them together. */
#include "node/net/socket.h"
#include "node/options/disk.h"
#include "node/options/listen.h"
#include "node/options/table.h"
#include "node/system/cpus.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FIRST_ROW_CODE = 256,
    MOST_DEFAULT_THREADS = 8,
    MOST_DEFAULT_GATEWAY_THREADS = 2,
    MOST_ROWS = 128
};

#define WEIGHT_NOT_GIVEN UINT64_MAX

struct reader {
    struct options *options;
    enum options_outcome outcome;
    struct failure failure;
    struct buffer ignored;  /* the flags with no effect, each after a comma */
    bool is_set[MOST_ROWS]; /* by the present source: the environment, then the arguments */
    const struct option_row *open_list; /* the last option, if it is a list that ends in a comma */
};

struct spelling {
    char text[64];
};

static struct spelling spell_flag(const struct option_row *row) {
    struct spelling out;
    if (row->letter)
        (void)snprintf(out.text, sizeof out.text, "-%c", row->letter);
    else
        (void)snprintf(out.text, sizeof out.text, "%s%s", row->is_extended ? "-o " : "--",
                       row->name);
    return out;
}

static struct spelling spell_variable(const struct option_row *row) {
    struct spelling out;
    (void)snprintf(out.text, sizeof out.text, "WARMRING_%s", row->name);
    for (char *at = out.text; *at; at++) *at = *at == '-' ? '_' : (char)toupper(*at);
    return out;
}

/* Applies any row but -o. `spelling` is how the user gave it. */
static bool apply_one(struct reader *reader, const struct option_row *row, const char *spelling,
                      const char *text) {
    if (row->type == OPTION_HELP || row->type == OPTION_VERSION) {
        reader->outcome = row->type == OPTION_HELP ? OPTIONS_HELP : OPTIONS_VERSION;
        return true;
    }
    if (row->type == OPTION_IGNORED) {
        buffer_printf(&reader->ignored, ", %s", spelling);
        return true;
    }
    if (!reader->is_set[row - option_rows]) option_clear(reader->options, row);
    reader->is_set[row - option_rows] = true;
    char *trimmed = text_copy_trimmed(text, strlen(text));
    struct failure why;
    bool ok = option_set(reader->options, row, trimmed, &why);
    free(trimmed);
    return ok || failure_set(&reader->failure, "%s %s", spelling, why.text);
}

static bool is_ignored_extra(const char *name) {
    size_t size = strlen(name);
    for (const char *at = option_ignored_extras; *at; at += strspn(at, " ")) {
        size_t word_size = strcspn(at, " ");
        if (word_size == size && memcmp(at, name, size) == 0) return true;
        at += word_size;
    }
    return false;
}

/* `item` is `name` or `name=value`. */
static bool apply_extra(struct reader *reader, char *item) {
    const char *name = strsep(&item, "=");
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (row->is_extended && strcmp(name, row->name) == 0)
            return apply_one(reader, row, spell_flag(row).text,
                             item            ? item
                             : row->argument ? ""
                                             : "yes");
    if (!is_ignored_extra(name))
        return failure_set(&reader->failure, "unknown option '-o %s'; see --help", name);
    buffer_printf(&reader->ignored, ", -o %s", name);
    return true;
}

static bool apply(struct reader *reader, const struct option_row *row, const char *spelling,
                  const char *text) {
    if (row->type != OPTION_EXTENDED) return apply_one(reader, row, spelling, text);
    bool ok = true;
    for (; ok && *text; text += *text == ',') {
        size_t size = strcspn(text, ",");
        char *item = text_copy_trimmed(text, size);
        ok = !*item || apply_extra(reader, item);
        free(item);
        text += size;
    }
    return ok;
}

/* Kubernetes sets WARMRING_PORT and the like to a URL, for a service of that name. */
static bool is_service_link(const char *value) {
    return strncmp(value, "tcp://", 6) == 0 || strncmp(value, "udp://", 6) == 0;
}

char *options_copy_variable(char *const *environment, const char *name) {
    size_t size = strlen(name);
    for (; *environment; environment++) {
        if (strncmp(*environment, name, size) != 0 || (*environment)[size] != '=') continue;
        const char *text = *environment + size + 1;
        char *value = text_copy_trimmed(text, strlen(text));
        if (*value && !is_service_link(value)) return value;
        free(value);
        break;
    }
    return NULL;
}

static bool read_environment(struct reader *reader, char *const *environment) {
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (!row->name || row->is_extended || row->type == OPTION_HELP ||
            row->type == OPTION_VERSION)
            continue;
        struct spelling name = spell_variable(row);
        char *value = options_copy_variable(environment, name.text);
        bool ok = !value || apply(reader, row, name.text, value);
        free(value);
        if (!ok) return false;
    }
    return true;
}

static const struct option_row *row_for_code(int code) {
    if (code >= FIRST_ROW_CODE) return &option_rows[code - FIRST_ROW_CODE];
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (code && row->letter == code) return row;
    return NULL;
}

static bool apply_argument(struct reader *reader, const struct option_row *row,
                           const char *spelling, const char *text) {
    bool is_open = row->type == OPTION_LIST && *text && text[strlen(text) - 1] == ',';
    reader->open_list = is_open ? row : NULL;
    return apply(reader, row, spelling, text);
}

static bool apply_code(struct reader *reader, int code, const char *last_argument) {
    bool is_error = code == ':' || code == '?';
    const struct option_row *row = row_for_code(is_error ? optopt : code);
    if (!row && optopt)
        return failure_set(&reader->failure, "unknown option '-%c'; see --help", optopt);
    if (!row)
        return failure_set(&reader->failure, "unknown option '%s'; see --help", last_argument);
    struct spelling spelling = spell_flag(row);
    if ((is_error ? optopt : code) >= FIRST_ROW_CODE)
        (void)snprintf(spelling.text, sizeof spelling.text, "--%s", row->name);
    if (is_error)
        return failure_set(&reader->failure, "%s %s", spelling.text,
                           code == ':' ? "needs a value" : "takes no value");
    return apply_argument(reader, row, spelling.text, optarg ? optarg : "yes");
}

/* An argument that belongs to no option. A shell splits `-l a, b` at the space. */
static bool apply_operand(struct reader *reader, const char *text) {
    const struct option_row *row = reader->open_list;
    if (!*text) return true;
    if (row) return apply_argument(reader, row, spell_flag(row).text, text);
    return failure_set(&reader->failure, "unexpected '%s'; see --help", text);
}

static bool read_arguments(struct reader *reader, int count, char *const *arguments) {
    struct option names[MOST_ROWS + 1] = {0};
    char letters[2 * MOST_ROWS + 3] = "+:";
    for (size_t i = 0, name_count = 0, letter_count = strlen(letters); i < option_row_count; i++) {
        const struct option_row *row = &option_rows[i];
        if (!row->name || row->is_extended) continue;
        int takes = row->type == OPTION_COUNTED ? optional_argument : row->argument != NULL;
        names[name_count++] = (struct option){row->name, takes, NULL, FIRST_ROW_CODE + (int)i};
        if (row->letter) letters[letter_count++] = row->letter;
        if (row->letter && row->argument) letters[letter_count++] = ':';
    }
    for (optind = 0; reader->outcome == OPTIONS_RUN;) {
        int code = getopt_long(count, arguments, letters, names, NULL);
        if (code == -1 && optind >= count) break;
        if (code == -1 ? !apply_operand(reader, arguments[optind++])
                       : !apply_code(reader, code, arguments[optind - 1]))
            return false;
    }
    return true;
}

/* A start-up file may have CRLF line ends, or expand an unset variable to an empty argument. */
static bool read_trimmed_arguments(struct reader *reader, int count, char *const *arguments) {
    char **trimmed = must_calloc((size_t)count + 1, sizeof *trimmed);
    for (int i = 0; i < count; i++)
        trimmed[i] = text_copy_trimmed(arguments[i], strlen(arguments[i]));
    bool ok = read_arguments(reader, count, trimmed);
    for (int i = 0; i < count; i++) free(trimmed[i]);
    free((void *)trimmed);
    return ok;
}

static void fill_in(struct options *options, char *const *environment) {
    if (!options->threads) {
        uint32_t cpus = cpus_count_allowed();
        options->threads =
            MIN_OF(cpus, options->gateway ? MOST_DEFAULT_GATEWAY_THREADS : MOST_DEFAULT_THREADS);
    }
    if (options->weight == WEIGHT_NOT_GIVEN)
        options->weight = (options->memory_bytes + disk_config_count_bytes(&options->disk)) >> 20;
    if (options->sasl && !options->auth_file)
        options->auth_file = options_copy_variable(environment, "MEMCACHED_SASL_PWDB");
}

/* The node goes by its port in logs, its name and discovery, so that must be one that it serves. */
static void adopt_listening_port(struct options *options) {
    struct endpoint endpoint = {0};
    struct failure why;
    for (size_t i = options->listen.count; i--;) {
        const char *item = options->listen.items[i];
        CHECK(endpoint_parse(item, strlen(item), (uint16_t)options->port, &endpoint, &why));
        if (endpoint.port == options->port) return;
    }
    options->port = endpoint.port;
}

static bool check_addresses(const struct text_list *list, const char *flag, uint32_t port,
                            struct failure *failure) {
    for (size_t i = 0; i < list->count; i++) {
        struct endpoint endpoint;
        struct failure why;
        if (!endpoint_parse(list->items[i], strlen(list->items[i]), (uint16_t)port, &endpoint,
                            &why))
            return failure_set(failure, "%s: %s", flag, why.text);
        if (!endpoint.port)
            return failure_set(failure, "-p 0 leaves '%s' with no port", list->items[i]);
    }
    return true;
}

static bool check_tls(const struct options *options, struct failure *failure) {
    const char *needs_tls = options->tls_chain_file ? "ssl_chain_cert"
                            : options->tls_verify   ? "ssl_verify_mode"
                                                    : NULL;
    if (!options->tls && needs_tls)
        return failure_set(failure, "-o %s needs -Z, or clients would get no TLS", needs_tls);
    if (options->tls && !options->tls_chain_file)
        return failure_set(failure,
                           "-Z needs a certificate: add -o ssl_chain_cert=FILE,ssl_key=FILE");
    if (options->tls && options->tls_verify && !options->tls_ca_file)
        return failure_set(
            failure,
            "-o ssl_verify_mode needs -o ssl_ca_cert=FILE, to check client certificates against");
    for (size_t i = 0; i < options->listen.count; i++) {
        if (!options->tls && options->listen_modes[i].security > LISTEN_PLAIN)
            return failure_set(failure, "btls: and mtls: in -l need -Z");
        if (options->listen_modes[i].security == LISTEN_MUTUAL_TLS && !options->tls_ca_file)
            return failure_set(
                failure, "mtls: in -l needs -o ssl_ca_cert=FILE, or every client would be refused");
    }
    return true;
}

/* Discovery separates a node's fields with '|', and nodes with spaces. */
static bool check_published_host(const char *host, struct failure *failure) {
    struct endpoint endpoint;
    if (!host || (endpoint_parse(host, strlen(host), 0, &endpoint, failure) &&
                  strcmp(host, endpoint.host) == 0 && !strpbrk(host, "| ")))
        return true;
    return failure_set(
        failure,
        "--published-host takes a name or an IP address, with no port or brackets, not '%s'", host);
}

static bool check(const struct options *options, struct failure *failure) {
    if (options->max_value_bytes > options->memory_bytes / 2)
        return failure_set(failure, "-I (%u bytes) is more than half of -m; lower -I or raise -m",
                           options->max_value_bytes);
    if (options->expect && !options_is_clustered(options))
        return failure_set(failure,
                           "--expect needs --join, with the addresses of the nodes to meet");
    if (options->sasl && !options->auth_file)
        return failure_set(failure, "-S needs a file of user:password lines, in -Y or "
                                    "$MEMCACHED_SASL_PWDB; a sasldb database cannot be read");
    return check_tls(options, failure) && check_published_host(options->published_host, failure) &&
           (options->socket_path ||
            check_addresses(&options->listen, "-l", options->port, failure)) &&
           check_addresses(&options->join, "--join", options->peer_port, failure);
}

/* Node-only variables are dropped, since an image or a host may set them for nodes and gateways
 * alike. */
static bool keep_gateway_options(struct reader *reader) {
    if (!options_is_clustered(reader->options))
        return failure_set(&reader->failure,
                           "--gateway needs --join, with the addresses of some nodes");
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->type == OPTION_HEADING || !option_is_node_only(row)) continue;
        if (reader->is_set[row - option_rows])
            return failure_set(&reader->failure,
                               "%s is for nodes, and means nothing to --gateway; leave it out",
                               spell_flag(row).text);
        option_clear(reader->options, row);
        if (row->initial) CHECK(option_set(reader->options, row, row->initial, &reader->failure));
    }
    return true;
}

static bool read_all(struct reader *reader, int count, char *const *arguments,
                     char *const *environment) {
    CHECK(option_row_count <= MOST_ROWS);
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++)
        if (row->initial) CHECK(option_set(reader->options, row, row->initial, &reader->failure));
    if (!read_environment(reader, environment)) return false;
    memset(reader->is_set, 0, sizeof reader->is_set);
    if (!read_trimmed_arguments(reader, count, arguments)) return false;
    if (reader->outcome != OPTIONS_RUN) return true;
    if (reader->options->gateway && !keep_gateway_options(reader)) return false;
    if (!disk_options_read(reader->options, &reader->ignored, &reader->failure)) return false;
    fill_in(reader->options, environment);
    if (!listen_take_prefixes(reader->options, &reader->failure) ||
        !check(reader->options, &reader->failure))
        return false;
    if (!reader->options->socket_path) adopt_listening_port(reader->options);
    return true;
}

enum options_outcome options_parse(struct options *options, int count, char *const *arguments,
                                   char *const *environment, const struct logger *logger) {
    *options = (struct options){.weight = WEIGHT_NOT_GIVEN};
    struct reader reader = {.options = options};
    if (!read_all(&reader, count, arguments, environment)) {
        reader.outcome = OPTIONS_INVALID;
        log_line(logger, LOG_LEVEL_ERROR, "%s", reader.failure.text);
    } else if (reader.outcome == OPTIONS_RUN && buffer_size(&reader.ignored)) {
        log_line(logger, LOG_LEVEL_INFO, "ignoring memcached tuning that has no meaning here: %s",
                 buffer_data(&reader.ignored) + strlen(", "));
    }
    buffer_free(&reader.ignored);
    return reader.outcome;
}

void options_free(struct options *options) {
    for (size_t i = 0; i < option_row_count; i++) option_clear(options, &option_rows[i]);
    free(options->listen_modes);
    options->listen_modes = NULL;
}
