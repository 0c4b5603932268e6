/* `stats` and its sub-commands. */
#include "node/client/connection.h"
#include "node/client/prefixes.h"
#include "node/net/socket.h"
#include "node/options/table.h"
#include "node/stats/cluster_stats.h"
#include "node/system/logging.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { HOT_KEYS_LISTED = 20, ASK_TIMEOUT_MS = 1000 };

struct stats_reply {
    struct connection *connection;
    struct server *server;
    const struct reply_format *format;
    struct buffer *out;
    struct word arguments; /* after the sub-command */
};

/* Spaces and control characters become '_', so that a value is always one word. */
static void put_text(const struct stats_reply *reply, const char *name, const char *text) {
    char value[512];
    size_t size = MIN_OF(strlen(text), sizeof value);
    for (size_t i = 0; i < size; i++) value[i] = (uint8_t)text[i] > ' ' ? text[i] : '_';
    protocol_print_stat(reply->format, name, (struct word){value, size}, reply->out);
}

__attribute__((format(printf, 3, 4))) static void put(const struct stats_reply *reply,
                                                      const char *name, const char *pattern, ...) {
    char text[96];
    va_list arguments;
    va_start(arguments, pattern);
    (void)vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    put_text(reply, name, text);
}

static void put_number(const struct stats_reply *reply, const char *name, uint64_t number) {
    put(reply, name, "%" PRIu64, number);
}

static void finish(const struct stats_reply *reply, bool ok, const char *line) {
    protocol_print_outcome(reply->format, ok, line, reply->out);
}

static void put_cluster_state(const struct stats_reply *reply,
                              const struct cluster_snapshot *snapshot) {
    const struct node_status *leader = snapshot_leader(snapshot);
    put_text(reply, "cluster_state", cluster_state_name(snapshot->status->state));
    put_number(reply, "cluster_nodes", snapshot->status->nodes_up);
    put_number(reply, "cluster_epoch", snapshot->status->epoch);
    put_text(reply, "cluster_leader", leader ? leader->profile.name : "none");
}

static void run_general(const struct stats_reply *reply) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    put_number(reply, "pid", (uint64_t)getpid());
    put_number(reply, "time", (uint64_t)time(NULL));
    put_text(reply, "version", PROTOCOL_VERSION);
    put_text(reply, "warmring_version", WARMRING_VERSION);
    put_number(reply, "pointer_size", 8 * sizeof(void *));
    put(reply, "rusage_user", "%ld.%06ld", (long)usage.ru_utime.tv_sec,
        (long)usage.ru_utime.tv_usec);
    put(reply, "rusage_system", "%ld.%06ld", (long)usage.ru_stime.tv_sec,
        (long)usage.ru_stime.tv_usec);
    put_number(reply, "accepting_conns", 1);
    put_number(reply, "listen_disabled_num", 0);
    put_number(reply, "get_flushed", 0); /* a flush leaves no item for a read to meet */
    struct stats stats;
    stats_read_since_reset(reply->server, &stats);
    for (size_t id = 0; id < STAT_COUNT; id++)
        put_number(reply, stat_rows[id].name, stats.values[id]);
    put_number(reply, "connection_structures", stats.values[STAT_CURR_CONNECTIONS]);
    put_number(
        reply, "primary_items",
        dataplane_worker_count_primary_items(reply->connection->worker->thread->data_worker));
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(reply->server);
    put_cluster_state(reply, snapshot);
    snapshot_destroy(snapshot);
    finish(reply, true, "END");
}

static void put_setting(void *reply, const char *name, const char *value) {
    put_text(reply, name, value);
}

static void run_settings(const struct stats_reply *reply) {
    struct options now = *reply->server->options;
    now.verbosity = logging_verbosity();
    options_list_settings(&now, put_setting,
                          &(struct stats_reply){.format = reply->format, .out = reply->out});
    put_text(reply, "detail_enabled", reply->server->clients->counts_prefixes ? "yes" : "no");
    finish(reply, true, "END");
}

static void put_class_number(const struct stats_reply *reply, const char *group, const char *field,
                             uint64_t number) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s%d:%s", group, ONLY_SLAB_CLASS, field);
    put_number(reply, name, number);
}

static void run_items(const struct stats_reply *reply) {
    struct stats stats;
    stats_read_since_reset(reply->server, &stats);
    if (stats.values[STAT_CURR_ITEMS]) {
        put_class_number(reply, "items:", "number", stats.values[STAT_CURR_ITEMS]);
        put_class_number(reply, "items:", "age", 0);
        put_class_number(reply, "items:", "mem_requested", stats.values[STAT_BYTES]);
        put_class_number(reply, "items:", "evicted", stats.values[STAT_EVICTIONS]);
        put_class_number(reply, "items:", "evicted_time", 0);
        put_class_number(reply, "items:", "outofmemory", stats.values[STAT_STORE_NO_MEMORY]);
        put_class_number(reply, "items:", "reclaimed", stats.values[STAT_RECLAIMED]);
    }
    finish(reply, true, "END");
}

/* In memcached's terms: chunks of the mean item's size, on pages of 1 MiB. */
static void run_slabs(const struct stats_reply *reply) {
    static const enum stat_id repeated[] = {STAT_GET_HITS,   STAT_CMD_SET,   STAT_DELETE_HITS,
                                            STAT_INCR_HITS,  STAT_DECR_HITS, STAT_CAS_HITS,
                                            STAT_CAS_BADVAL, STAT_TOUCH_HITS};
    struct stats stats;
    stats_read_since_reset(reply->server, &stats);
    uint64_t items = stats.values[STAT_CURR_ITEMS];
    if (items) {
        uint64_t chunk_bytes = MAX_OF(stats.values[STAT_BYTES] / items, 1);
        uint64_t pages = (stats.values[STAT_TOTAL_MALLOCED] + (1 << 20) - 1) >> 20;
        uint64_t chunks = MAX_OF((pages << 20) / chunk_bytes, items);
        put_class_number(reply, "", "chunk_size", chunk_bytes);
        put_class_number(reply, "", "chunks_per_page", (1 << 20) / chunk_bytes);
        put_class_number(reply, "", "total_pages", pages);
        put_class_number(reply, "", "total_chunks", chunks);
        put_class_number(reply, "", "used_chunks", items);
        put_class_number(reply, "", "free_chunks", chunks - items);
        put_class_number(reply, "", "free_chunks_end", 0);
        for (size_t i = 0; i < COUNT_OF(repeated); i++)
            put_class_number(reply, "", stat_rows[repeated[i]].name, stats.values[repeated[i]]);
    }
    put_number(reply, "active_slabs", items > 0);
    put_number(reply, "total_malloced", stats.values[STAT_TOTAL_MALLOCED]);
    finish(reply, true, "END");
}

static void run_sizes(const struct stats_reply *reply) {
    put_text(reply, "sizes_status", "disabled");
    finish(reply, true, "END");
}

static void put_connection(const struct stats_reply *reply, const struct connection *connection,
                           uint64_t now_ms) {
    char name[48];
    struct address from = socket_remote_address(connection->fd);
    (void)snprintf(name, sizeof name, "%d:addr", connection->fd);
    if (from.port)
        put(reply, name, "%s:%s", address_is_ipv4(&from) ? "tcp" : "tcp6",
            address_format(&from).text);
    else
        put_text(reply, name, "unknown");
    uint64_t active_ms = connection->active_ms;
    (void)snprintf(name, sizeof name, "%d:secs_since_last_cmd", connection->fd);
    put_number(reply, name, (now_ms - MIN_OF(active_ms, now_ms)) / 1000);
}

static void run_conns(const struct stats_reply *reply) {
    struct clients *clients = reply->server->clients;
    uint64_t now_ms = clock_now_ms();
    for (uint32_t i = 0; i < clients->worker_count; i++) {
        struct client_worker *worker = &clients->workers[i];
        const struct connection *connection;
        pthread_mutex_lock(&worker->table_lock);
        LIST_FOREACH(connection, &worker->table, links) put_connection(reply, connection, now_ms);
        pthread_mutex_unlock(&worker->table_lock);
    }
    finish(reply, true, "END");
}

static void run_reset(const struct stats_reply *reply) {
    stats_reset(reply->server);
    prefixes_clear(reply->server->clients->prefixes);
    finish(reply, true, "RESET");
}

static void dump_detail(const struct stats_reply *reply) {
    if (protocol_has_lines(reply->format)) {
        prefixes_print(reply->server->clients->prefixes, reply->out);
    } else {
        struct buffer lines = {0};
        prefixes_print(reply->server->clients->prefixes, &lines);
        buffer_printf(&lines, "END\r\n");
        protocol_print_stat(reply->format, "detailed",
                            (struct word){buffer_data(&lines), buffer_size(&lines)}, reply->out);
        buffer_free(&lines);
    }
    finish(reply, true, "END");
}

static void run_detail(const struct stats_reply *reply) {
    struct word verb = word_take(&(struct word){reply->arguments.data, reply->arguments.size});
    if (word_is(verb, "on") || word_is(verb, "off")) {
        reply->server->clients->counts_prefixes = word_is(verb, "on");
        finish(reply, true, "OK");
    } else if (!word_is(verb, "dump")) {
        finish(reply, false, "CLIENT_ERROR usage: stats detail on|off|dump");
    } else if (reply->server->options->dump_disabled) {
        finish(reply, false, "CLIENT_ERROR stats detail not allowed");
    } else {
        dump_detail(reply);
    }
}

static void run_cachedump(const struct stats_reply *reply) {
    struct word arguments = reply->arguments;
    struct word class_word = word_take(&arguments);
    struct word limit_word = word_take(&arguments);
    uint64_t class = 0;
    uint64_t limit = 0;
    if (reply->server->options->dump_disabled || !protocol_has_lines(reply->format))
        finish(reply, false, "CLIENT_ERROR stats cachedump not allowed");
    else if (!limit_word.size)
        finish(reply, false, "CLIENT_ERROR bad command line");
    else if (!word_to_uint64(class_word, &class) || !word_to_uint64(limit_word, &limit))
        finish(reply, false, "CLIENT_ERROR bad command line format");
    else if (class >= SLAB_CLASSES)
        finish(reply, false, "CLIENT_ERROR Illegal slab id");
    else
        dump_start(reply->connection, DUMP_CACHE, class == ONLY_SLAB_CLASS,
                   limit ? limit : UINT64_MAX);
}

static void run_hotkeys(const struct stats_reply *reply) {
    if (reply->server->options->dump_disabled) {
        finish(reply, false, "CLIENT_ERROR stats hotkeys not allowed");
        return;
    }
    struct hot_key keys[HOT_KEYS_LISTED];
    size_t count = store_read_hot_keys(reply->server->store, keys, COUNT_OF(keys));
    struct buffer name = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_clear(&name);
        protocol_print_plain_key((struct word){keys[i].data, keys[i].size}, &name);
        buffer_append(&name, "", 1);
        put_number(reply, buffer_data(&name), keys[i].requests);
    }
    buffer_free(&name);
    finish(reply, true, "END");
}

static void put_totals(const struct stats_reply *reply, const struct cluster_snapshot *snapshot) {
    uint64_t totals[STAT_COUNT] = {0};
    for (size_t i = 0; i < snapshot->node_stats_count; i++)
        for (size_t id = 0; id < STAT_COUNT; id++)
            totals[id] += snapshot->node_stats[i].stats.values[id];
    put_cluster_state(reply, snapshot);
    put_number(reply, "nodes_reporting", snapshot->node_stats_count);
    put(reply, "hit_ratio", "%.4f",
        (double)totals[STAT_GET_HITS] / (double)MAX_OF(totals[STAT_CMD_GET], 1));
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (id != STAT_UPTIME) put_number(reply, stat_rows[id].name, totals[id]);
    finish(reply, true, "END");
}

/* `stats cluster`, while the nodes are being asked. */
struct asking {
    struct worker_task report;
    struct stats_reply reply;
    struct cluster_snapshot *snapshot;
};

static void report_cluster_stats(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct asking *asking = CONTAINER_OF(task, struct asking, report);
    struct connection *connection = asking->reply.connection;
    put_totals(&asking->reply, asking->snapshot);
    snapshot_destroy(asking->snapshot);
    free(asking);
    connection->buffers->phase = PHASE_IDLE;
    connection_serve(connection);
}

/* On any thread. The connection outlives PHASE_ASKING, even if its client does not. */
static void on_cluster_stats(void *context, struct cluster_snapshot *snapshot) {
    struct asking *asking = context;
    asking->snapshot = snapshot;
    worker_post(asking->reply.connection->worker->thread, &asking->report);
}

static void run_cluster(const struct stats_reply *reply) {
    struct asking *asking = must_calloc(1, sizeof *asking);
    *asking = (struct asking){.report.run = report_cluster_stats, .reply = *reply};
    reply->connection->buffers->phase = PHASE_ASKING;
    cluster_stats_gather(reply->server, ASK_TIMEOUT_MS, on_cluster_stats, asking);
}

void stats_command_run(struct connection *connection, const struct reply_format *format) {
    static const struct {
        const char *name;
        void (*run)(const struct stats_reply *reply);
    } groups[] = {
        {"", run_general},        {"settings", run_settings}, {"items", run_items},
        {"slabs", run_slabs},     {"sizes", run_sizes},       {"conns", run_conns},
        {"reset", run_reset},     {"detail", run_detail},     {"cachedump", run_cachedump},
        {"hotkeys", run_hotkeys}, {"cluster", run_cluster},
    };
    struct stats_reply reply = {.connection = connection,
                                .server = connection->worker->clients->server,
                                .format = format,
                                .out = &connection->buffers->output.bytes,
                                .arguments = {format->text, format->text_size}};
    struct word name = word_take(&reply.arguments);
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (!word_is(name, groups[i].name)) continue;
        groups[i].run(&reply);
        return;
    }
    finish(&reply, false, "ERROR");
}
