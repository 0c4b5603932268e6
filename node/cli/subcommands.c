/* The table of subcommands, which feeds their parser and their help. */
#include "node/cli/subcommands.h"

#include "node/cli/cli.h"
#include "node/cli/table.h"
#include "node/net/socket.h"
#include "node/options/table.h"
#include "store/request.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum flag {
    FLAG_JSON,
    FLAG_WATCH,
    FLAG_PREFIX,
    FLAG_DELIMITER,
    FLAG_FROM,
    FLAG_AUTH_FILE,
    FLAG_TLS,
    FLAG_TLS_CA,
    FLAG_TLS_CERT,
    FLAG_CANCEL,
    FLAG_UNDO,
    FLAG_YES,
    FLAG_COPIES,
    FLAG_MAX_ITEM_SIZE,
    FLAG_FINISH_UPGRADE,
    FLAG_GATEWAY,
    FLAG_TIMEOUT,
    FLAG_KEY_FILE,
    FLAG_HELP,
    FLAG_COUNT
};
enum { DEFAULT_TIMEOUT_S = 600, MOST_TIMEOUT_S = 7 * 24 * 3600, FIRST_FLAG_CODE = 256 };

#define HAS(flag) (1U << FLAG_##flag)

static const struct {
    const char *name, *value, *help;
} flags[FLAG_COUNT] = {
    [FLAG_JSON] = {"json", NULL, "print JSON"},
    [FLAG_WATCH] = {"watch", NULL, "repeat every second, with recent hit ratios"},
    [FLAG_PREFIX] = {"prefix", "TEXT", "only the keys that start with this"},
    [FLAG_DELIMITER] = {"delimiter", "CHAR", "what ends a key's prefix (default :)"},
    [FLAG_FROM] = {"from", "SERVERS", "every old server, as host[:port], separated by commas"},
    [FLAG_AUTH_FILE] = {"auth-file", "FILE", "log in to them as this file's first user:password"},
    [FLAG_TLS] = {"tls", NULL, "use TLS to them, and check their names"},
    [FLAG_TLS_CA] = {"tls-ca", "FILE", "likewise, trusting these authorities and not the system's"},
    [FLAG_TLS_CERT] = {"tls-cert", "FILE", "likewise, showing this certificate and its key"},
    [FLAG_CANCEL] = {"cancel", NULL, "give up an unfinished import, and stop noting keys"},
    [FLAG_UNDO] = {"undo", NULL, "give a drained node its share again"},
    [FLAG_YES] = {"yes", NULL, "do not ask for confirmation"},
    [FLAG_COPIES] = {"copies", "N", "keep this many copies of each item, 1 to 5"},
    [FLAG_MAX_ITEM_SIZE] = {"max-item-size", "SIZE",
                            "the largest value, such as 4m; it overrides each node's -I"},
    [FLAG_FINISH_UPGRADE] =
        {"finish-upgrade", NULL,
         "use the new release's features now; there is no rolling back after it"},
    [FLAG_GATEWAY] = {"gateway", NULL, "derive a gateway's key from the cluster's"},
    [FLAG_TIMEOUT] = {"timeout", "SECONDS", "how long to wait for the result (default 600)"},
    [FLAG_KEY_FILE] = {"key-file", "FILE", "the cluster's key (default $WARMRING_KEY_FILE)"},
    [FLAG_HELP] = {"help", NULL, "print this"},
};

#define EVICTION_NOTE                                                                              \
    "If the other nodes must evict to take its copies, it says how much first, and asks at a\n"    \
    "terminal. With -M, what does not fit is refused."

static const struct subcommand {
    const char *name;
    const char *operand; /* in brackets if it may be left out */
    unsigned flags;      /* but for keygen, those with --key-file talk to a node */
    enum outcome (*run)(struct cli *cli);
    const char *summary, *details, *failure;
} subcommands[] = {
    {"status", NULL, HAS(JSON) | HAS(WATCH) | HAS(KEY_FILE), cli_status,
     "show the nodes, and advice if something is wrong",
     "It is one node's view, and needs no quorum. HITS counts from each node's start.",
     "the cluster's state is not ok"},
    {"locate", "KEY", HAS(JSON) | HAS(KEY_FILE), cli_locate, "show which nodes hold a key's copies",
     "The key need not be stored. Put -- before a key that starts with a dash.",
     "no node holds it"},
    {"drain", "NODE", HAS(UNDO) | HAS(YES) | HAS(TIMEOUT) | HAS(KEY_FILE), cli_drain,
     "move a node's copies to the others",
     "NODE is a name that `warmring status` shows. It goes on serving clients, and holds nothing\n"
     "until it restarts or the drain is undone. Interrupting this command does not stop the "
     "drain.\n" EVICTION_NOTE,
     "refused, or the node went down"},
    {"remove", "NODE", HAS(YES) | HAS(TIMEOUT) | HAS(KEY_FILE), cli_remove,
     "forget a node that is down for good",
     "NODE is a name that `warmring status` shows. If it is ever started again, it joins as "
     "new.\n" EVICTION_NOTE,
     "refused"},
    {"recover", NULL, HAS(YES) | HAS(TIMEOUT) | HAS(KEY_FILE), cli_recover,
     "form a new, empty cluster after quorum is lost for good",
     "Every node that this one can reach takes part. Make sure first that the lost nodes are\n"
     "stopped: if they are only cut off, and have a quorum, there will be two clusters.",
     "refused, as when there is a quorum"},
    {"config", NULL,
     HAS(COPIES) | HAS(MAX_ITEM_SIZE) | HAS(FINISH_UPGRADE) | HAS(JSON) | HAS(TIMEOUT) |
         HAS(KEY_FILE),
     cli_config, "show or change the cluster-wide settings",
     "After --copies, copies are added or dropped in the background and nothing is lost.",
     "refused"},
    {"keys", NULL, HAS(PREFIX) | HAS(JSON) | HAS(KEY_FILE), cli_keys,
     "print each of the cluster's keys once",
     "A space, a control character, a byte that is not UTF-8 and the backslash of \\x\n"
     "are printed as \\xNN.",
     "a node has -X, or the list is incomplete"},
    {"top", NULL, HAS(PREFIX) | HAS(DELIMITER) | HAS(JSON) | HAS(WATCH) | HAS(KEY_FILE), cli_top,
     "show memory and traffic by key prefix, and the hottest keys",
     "The numbers are estimates from samples. With --prefix, keys are grouped by their next part.\n"
     "On a terminal, the table repeats until it is interrupted.",
     "a node has -X"},
    {"delete", NULL, HAS(PREFIX) | HAS(YES) | HAS(JSON) | HAS(KEY_FILE), cli_delete,
     "delete every item whose key starts with --prefix",
     "Once it succeeds, no item that matched when it began can be read.",
     "refused, a node has -X, or some items may be left"},
    {"dump", NULL, HAS(KEY_FILE), cli_dump, "write one copy of each item to standard output",
     "The cluster goes on serving, so a dump is not of one instant. It holds every value in the\n"
     "clear. This must be able to reach every node's peer port.",
     "a node has -X, or the dump is incomplete"},
    {"restore", "FILE", HAS(KEY_FILE), cli_restore, "add a dump's items to the cluster",
     "FILE may be - for standard input. No key that is there is replaced, but one that was "
     "deleted\n"
     "since the dump comes back. Lifetimes count the time since the dump.",
     "FILE is damaged, or some items did not fit"},
    {"import", NULL,
     HAS(FROM) | HAS(AUTH_FILE) | HAS(TLS) | HAS(TLS_CA) | HAS(TLS_CERT) | HAS(CANCEL) | HAS(YES) |
         HAS(KEY_FILE),
     cli_import, "copy the items of live memcached servers into the cluster",
     "Run it BEFORE moving the clients. It has the cluster note which keys are written or "
     "deleted,\n"
     "waits for you to move them, and then copies the other keys. After an interruption, run it\n"
     "again.",
     "not confirmed, an old server failed, or some items did not fit"},
    {"keygen", "[FILE]", HAS(GATEWAY) | HAS(KEY_FILE), cli_keygen,
     "make a cluster key or a gateway key, for --key-file",
     "The key is printed, or written to a new FILE that only its owner can read. A gateway key\n"
     "can use the cache, but cannot join, vote or give orders.",
     "FILE exists or cannot be written, or the cluster key cannot be read"},
};

static bool talks_to_a_node(const struct subcommand *subcommand) {
    return subcommand->flags & HAS(KEY_FILE) && subcommand->run != cli_keygen;
}

static bool has_flag(const struct subcommand *subcommand, size_t flag) {
    return flag == FLAG_HELP || subcommand->flags >> flag & 1;
}

static void print_entry(FILE *out, const char *prefix, const char *name, const char *value,
                        const char *help) {
    char usage[64];
    (void)snprintf(usage, sizeof usage, "%s%s %s", prefix, name, value ? value : "");
    (void)fprintf(out, "  %-22s%s\n", usage, help);
}

void subcommands_print_summary(FILE *out) {
    for (const struct subcommand *each = subcommands; each < subcommands + COUNT_OF(subcommands);
         each++)
        print_entry(out, "", each->name, each->operand, each->summary);
}

static void print_help(const struct subcommand *subcommand) {
    bool remote = talks_to_a_node(subcommand);
    printf("warmring %s: %s\n\nUsage: warmring %s [OPTION]...%s%s%s\n\n%s\n\n", subcommand->name,
           subcommand->summary, subcommand->name, subcommand->operand ? " " : "",
           subcommand->operand ? subcommand->operand : "", remote ? " [PEER_ADDRESS]" : "",
           subcommand->details);
    if (remote)
        printf("PEER_ADDRESS is host[:port], the peer port of any node. The default is 127.0.0.1,\n"
               "at $WARMRING_PEER_PORT or else %d.\n\n",
               DEFAULT_PEER_PORT);
    for (size_t i = 0; i < FLAG_COUNT; i++)
        if (has_flag(subcommand, i))
            print_entry(stdout, "--", flags[i].name, flags[i].value, flags[i].help);
    printf("\nExit codes:\n  %d  success\n  %d  %s\n  %d  bad arguments\n", OUTCOME_OK, OUTCOME_NO,
           subcommand->failure, OUTCOME_USAGE);
    if (remote)
        printf("  %d  the node cannot be reached\n  %d  the key is wrong, missing or unreadable, "
               "or the versions differ\n",
               OUTCOME_UNREACHABLE, OUTCOME_WRONG_KEY);
    if (has_flag(subcommand, FLAG_TIMEOUT)) printf("  %d  not done in time\n", OUTCOME_TIMEOUT);
}

/* `unit` may follow the number. */
static bool parse_number(struct cli *cli, size_t flag, const char *unit, uint32_t most,
                         uint32_t *number) {
    char *end = NULL;
    long long value = strtoll(optarg, &end, 10);
    if (end == optarg || (*end && strcmp(end, unit) != 0) || value < 1 || value > most)
        return failure_set(&cli->failure, "--%s takes a number from 1 to %u, not '%s'",
                           flags[flag].name, most, optarg);
    *number = (uint32_t)value;
    return true;
}

/* As a node reads its -I. */
static bool parse_item_size(struct cli *cli) {
    const struct option_row *row = option_rows;
    while (row->letter != 'I') row++;
    struct options options = {0};
    struct failure cause;
    char *text = text_copy_trimmed(optarg, strlen(optarg));
    bool ok = option_set(&options, row, text, &cause) ||
              failure_set(&cli->failure, "--%s %s", row->name, cause.text);
    free(text);
    cli->max_value_bytes = options.max_value_bytes;
    return ok;
}

static bool take_flag(struct cli *cli, size_t flag) {
    cli->json |= flag == FLAG_JSON;
    cli->watch |= flag == FLAG_WATCH;
    cli->undo |= flag == FLAG_UNDO;
    cli->yes |= flag == FLAG_YES;
    cli->gateway |= flag == FLAG_GATEWAY;
    cli->help |= flag == FLAG_HELP;
    cli->finish_upgrade |= flag == FLAG_FINISH_UPGRADE;
    if (flag == FLAG_MAX_ITEM_SIZE) return parse_item_size(cli);
    cli->tls |= flag == FLAG_TLS;
    cli->cancel |= flag == FLAG_CANCEL;
    if (flag == FLAG_FROM) buffer_printf(&cli->from, "%s,", optarg);
    if (flag == FLAG_AUTH_FILE) cli->auth_file = optarg;
    if (flag == FLAG_TLS_CA) cli->tls_ca = optarg;
    if (flag == FLAG_TLS_CERT) cli->tls_cert = optarg;
    if (flag == FLAG_PREFIX) cli->prefix = optarg;
    if (flag == FLAG_PREFIX && strlen(optarg) > KEY_MAX_BYTES)
        return failure_set(&cli->failure, "--prefix is longer than any key");
    if (flag == FLAG_DELIMITER) cli->delimiter = optarg[0];
    if (flag == FLAG_DELIMITER && strlen(optarg) != 1)
        return failure_set(&cli->failure, "--delimiter takes one ASCII character");
    if (flag == FLAG_KEY_FILE) cli->key_file = optarg;
    cli->has_key_flag |= flag == FLAG_KEY_FILE;
    if (flag == FLAG_COPIES) return parse_number(cli, flag, "", RING_MAX_COPIES, &cli->copies);
    if (flag == FLAG_TIMEOUT) return parse_number(cli, flag, "s", MOST_TIMEOUT_S, &cli->timeout_s);
    return true;
}

/* argv[0] is the subcommand's name. */
static bool parse(struct cli *cli, const struct subcommand *subcommand, int argc, char **argv) {
    struct option known[FLAG_COUNT + 1] = {0};
    for (size_t i = 0, count = 0; i < FLAG_COUNT; i++)
        if (has_flag(subcommand, i))
            known[count++] = (struct option){flags[i].name, flags[i].value != NULL, NULL,
                                             FIRST_FLAG_CODE + (int)i};
    for (int code; (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (code == ':') return failure_set(&cli->failure, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt > 0 && optopt < FIRST_FLAG_CODE)
            return failure_set(&cli->failure, "unknown option '-%c'", optopt);
        if (code == '?') return failure_set(&cli->failure, "unknown option '%s'", argv[optind - 1]);
        if (!take_flag(cli, code == 'h' ? FLAG_HELP : (size_t)(code - FIRST_FLAG_CODE)))
            return false;
    }
    if (cli->help) return true;
    if (subcommand->operand && optind < argc) cli->operand = argv[optind++];
    if (talks_to_a_node(subcommand) && optind < argc) cli->peer = argv[optind++];
    if (optind < argc) return failure_set(&cli->failure, "unexpected '%s'", argv[optind]);
    if (subcommand->operand && subcommand->operand[0] != '[' && !(cli->operand && cli->operand[0]))
        return failure_set(&cli->failure, "%s is missing", subcommand->operand);
    struct endpoint endpoint;
    return !talks_to_a_node(subcommand) ||
           endpoint_parse(cli->peer, strlen(cli->peer), DEFAULT_PEER_PORT, &endpoint,
                          &cli->failure);
}

static enum outcome run(struct cli *cli, const struct subcommand *subcommand, int argc,
                        char **argv) {
    if (!parse(cli, subcommand, argc, argv)) return OUTCOME_USAGE;
    if (cli->help) {
        print_help(subcommand);
        return OUTCOME_OK;
    }
    if (talks_to_a_node(subcommand) && cli->key_file && cli->key_file[0] &&
        !keyring_load(&cli->keyring, cli->key_file, &cli->failure))
        return OUTCOME_WRONG_KEY;
    return subcommand->run(cli);
}

static const struct subcommand *find_subcommand(const char *name) {
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        if (strcmp(subcommands[i].name, name) == 0) return &subcommands[i];
    return NULL;
}

/* Otherwise a link would take a closed one's number. Writing to it still fails. */
static void hold_standard_descriptors(void) {
    int fd = 0;
    while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO) continue;
    if (fd >= 0) close(fd);
}

int subcommands_run(int argc, char **argv) {
    hold_standard_descriptors();
    const struct subcommand *subcommand = find_subcommand(argv[1]);
    char *port = options_copy_variable(environ, "WARMRING_PEER_PORT");
    char local[64];
    (void)snprintf(local, sizeof local, "127.0.0.1%s%s", port ? ":" : "", port ? port : "");
    free(port);
    char *key_file = options_copy_variable(environ, "WARMRING_KEY_FILE");
    struct cli cli = {.peer = local, .key_file = key_file, .timeout_s = DEFAULT_TIMEOUT_S};
    (void)signal(SIGPIPE, SIG_IGN); /* a link that breaks is an error to report */

    enum outcome outcome = subcommand
                               ? run(&cli, subcommand, argc - 1, argv + 1)
                               : cli_fail(&cli, OUTCOME_USAGE, "unknown command '%s'", argv[1]);
    if ((fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        outcome = cli_fail(&cli, OUTCOME_NO, "cannot write the output: %s", strerror(errno));
    admin_client_close(cli.client);
    free(key_file);
    buffer_free(&cli.from);
    if (outcome == OUTCOME_OK || !cli.failure.text[0]) return (int)outcome;

    char name[32];
    (void)snprintf(name, sizeof name, "warmring%s%s", subcommand ? " " : "",
                   subcommand ? argv[1] : "");
    (void)fprintf(stderr, "%s: ", name);
    print_plain(stderr, cli.failure.text);
    if (outcome == OUTCOME_USAGE) (void)fprintf(stderr, "; see `%s --help`", name);
    (void)fputc('\n', stderr);
    return (int)outcome;
}
