#include "node/client/stats_command.h"

#include "node/client/prefixes.h"
#include "node/client/timers.h"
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

enum { HOT_KEYS_LISTED = 20 };

struct stats_reply {
    struct client_context *context;
    struct worker *thread;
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
    put_text(reply, "warmring_role", reply->context->options->gateway ? "gateway" : "node");
    put_number(reply, "pointer_size", 8 * sizeof(void *));
    put(reply, "rusage_user", "%ld.%06ld", (long)usage.ru_utime.tv_sec,
        (long)usage.ru_utime.tv_usec);
    put(reply, "rusage_system", "%ld.%06ld", (long)usage.ru_stime.tv_sec,
        (long)usage.ru_stime.tv_usec);
    put_number(reply, "accepting_conns", 1);
    put_number(reply, "listen_disabled_num", 0);
    put_number(reply, "get_flushed", 0); /* a flush leaves no item for a read to meet */
    struct stats stats;
    stats_read_since_reset(reply->context->stats, &stats);
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (stats_apply(stats.values, id)) put_number(reply, stat_rows[id].name, stats.values[id]);
    put_number(reply, "connection_structures", stats.values[STAT_CURR_CONNECTIONS]);
    put_number(reply, "primary_items",
               dataplane_worker_count_primary_items(reply->thread->data_worker));
    struct cluster_snapshot *snapshot = cluster_stats_take_snapshot(reply->context->stats);
    put_cluster_state(reply, snapshot);
    snapshot_destroy(snapshot);
    finish(reply, true, "END");
}

static void put_setting(void *reply, const char *name, const char *value) {
    put_text(reply, name, value);
}

static void run_settings(const struct stats_reply *reply) {
    struct options now = *reply->context->options;
    now.max_value_bytes = dataplane_worker_max_value_bytes(reply->thread->data_worker);
    now.verbosity = logging_verbosity();
    options_list_settings(&now, put_setting,
                          &(struct stats_reply){.format = reply->format, .out = reply->out});
    put_text(reply, "detail_enabled", reply->context->counts_prefixes ? "yes" : "no");
    finish(reply, true, "END");
}

static void put_class_number(const struct stats_reply *reply, const char *group, const char *field,
                             uint64_t number) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s%d:%s", group, ONLY_SLAB_CLASS, field);
    put_number(reply, name, number);
}

static void run_items(const struct stats_reply *reply) {
    static const enum stat_id repeated[] = {STAT_RECLAIMED, STAT_EVICTED_TIME, STAT_EVICTED_NONZERO,
                                            STAT_EVICTED_UNFETCHED, STAT_EXPIRED_UNFETCHED};
    struct stats stats;
    stats_read_since_reset(reply->context->stats, &stats);
    if (stats.values[STAT_CURR_ITEMS]) {
        put_class_number(reply, "items:", "number", stats.values[STAT_CURR_ITEMS]);
        put_class_number(reply, "items:", "age",
                         store_sample_oldest_s(reply->context->store, clock_now_ms()));
        put_class_number(reply, "items:", "mem_requested", stats.values[STAT_BYTES]);
        put_class_number(reply, "items:", "evicted", stats.values[STAT_EVICTIONS]);
        put_class_number(reply, "items:", "outofmemory", stats.values[STAT_STORE_NO_MEMORY]);
        for (size_t i = 0; i < COUNT_OF(repeated); i++)
            put_class_number(reply, "items:", stat_rows[repeated[i]].name,
                             stats.values[repeated[i]]);
    }
    finish(reply, true, "END");
}

/* In memcached's terms: chunks of the mean item's size, on pages of 1 MiB. */
static void run_slabs(const struct stats_reply *reply) {
    static const enum stat_id repeated[] = {STAT_GET_HITS,   STAT_CMD_SET,   STAT_DELETE_HITS,
                                            STAT_INCR_HITS,  STAT_DECR_HITS, STAT_CAS_HITS,
                                            STAT_CAS_BADVAL, STAT_TOUCH_HITS};
    struct stats stats;
    stats_read_since_reset(reply->context->stats, &stats);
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
    uint64_t now_ms = clock_now_ms();
    for (uint32_t i = 0; i < reply->context->options->threads; i++) {
        struct connection_table *table = reply->context->tables[i];
        const struct connection *connection;
        pthread_mutex_lock(&table->lock);
        LIST_FOREACH(connection, &table->open, links) put_connection(reply, connection, now_ms);
        pthread_mutex_unlock(&table->lock);
    }
    finish(reply, true, "END");
}

static void run_reset(const struct stats_reply *reply) {
    stats_reset(reply->context->stats);
    prefixes_clear(reply->context->prefixes);
    finish(reply, true, "RESET");
}

static void dump_detail(const struct stats_reply *reply) {
    if (protocol_has_lines(reply->format)) {
        prefixes_print(reply->context->prefixes, reply->out);
    } else {
        struct buffer lines = {0};
        prefixes_print(reply->context->prefixes, &lines);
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
        reply->context->counts_prefixes = word_is(verb, "on");
        finish(reply, true, "OK");
    } else if (!word_is(verb, "dump")) {
        finish(reply, false, "CLIENT_ERROR usage: stats detail on|off|dump");
    } else if (reply->context->options->dump_disabled) {
        finish(reply, false, "CLIENT_ERROR stats detail not allowed");
    } else {
        dump_detail(reply);
    }
}

/* False if it has answered with an error instead. */
static bool start_cachedump(const struct stats_reply *reply, struct dump *dump) {
    struct word arguments = reply->arguments;
    struct word class_word = word_take(&arguments);
    struct word limit_word = word_take(&arguments);
    uint64_t class = 0;
    uint64_t limit = 0;
    if (reply->context->options->dump_disabled || !protocol_has_lines(reply->format))
        finish(reply, false, "CLIENT_ERROR stats cachedump not allowed");
    else if (!limit_word.size)
        finish(reply, false, "CLIENT_ERROR bad command line");
    else if (!word_to_uint64(class_word, &class) || !word_to_uint64(limit_word, &limit))
        finish(reply, false, "CLIENT_ERROR bad command line format");
    else if (class >= SLAB_CLASSES)
        finish(reply, false, "CLIENT_ERROR Illegal slab id");
    else {
        uint64_t most_keys = limit ? limit : UINT64_MAX;
        *dump = (struct dump){.style = DUMP_CACHE,
                              .keys_left = class == ONLY_SLAB_CLASS ? most_keys : 0};
        return true;
    }
    return false;
}

static void run_hotkeys(const struct stats_reply *reply) {
    if (reply->context->options->dump_disabled) {
        finish(reply, false, "CLIENT_ERROR stats hotkeys not allowed");
        return;
    }
    struct hot_key keys[HOT_KEYS_LISTED];
    size_t count = store_read_hot_keys(reply->context->store, keys, COUNT_OF(keys));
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
        stats_add_node(totals, &snapshot->node_stats[i].stats);
    put_cluster_state(reply, snapshot);
    put_number(reply, "nodes_reporting", snapshot->node_stats_count);
    put(reply, "hit_ratio", "%.4f",
        (double)totals[STAT_GET_HITS] / (double)MAX_OF(totals[STAT_CMD_GET], 1));
    for (size_t id = 0; id < STAT_COUNT; id++)
        if (id != STAT_UPTIME && id != STAT_EVICTED_TIME && stats_apply(totals, id))
            put_number(reply, stat_rows[id].name, totals[id]);
    finish(reply, true, "END");
}

/* `stats cluster`, while the nodes are being asked. */
struct pending_totals {
    struct worker_task print;
    struct stats_reply reply;
    struct cluster_snapshot *snapshot;
    void (*done)(void *context);
    void *done_context;
};

static void print_totals(struct worker_task *task, struct worker *thread) {
    (void)thread;
    struct pending_totals *pending = CONTAINER_OF(task, struct pending_totals, print);
    put_totals(&pending->reply, pending->snapshot);
    snapshot_destroy(pending->snapshot);
    pending->done(pending->done_context);
    free(pending);
}

/* On any thread. */
static void on_cluster_stats(void *context, struct cluster_snapshot *snapshot) {
    struct pending_totals *pending = context;
    pending->snapshot = snapshot;
    worker_post(pending->reply.thread, &pending->print);
}

void stats_command_ask_cluster(struct client_context *context, struct worker *thread,
                               const struct reply_format *format, struct buffer *out,
                               void (*done)(void *context), void *done_context) {
    struct pending_totals *pending = must_calloc(1, sizeof *pending);
    *pending = (struct pending_totals){
        .print.run = print_totals,
        .reply = {.context = context, .thread = thread, .format = format, .out = out},
        .done = done,
        .done_context = done_context};
    cluster_stats_gather(context->stats, CLUSTER_STATS_MS, on_cluster_stats, pending);
}

enum command_outcome stats_command_run(struct client_context *context, struct worker *thread,
                                       struct conn_buffers *buffers,
                                       const struct reply_format *format) {
    static const struct {
        const char *name;
        void (*run)(const struct stats_reply *reply);
    } groups[] = {
        {"", run_general},    {"settings", run_settings}, {"items", run_items},
        {"slabs", run_slabs}, {"sizes", run_sizes},       {"conns", run_conns},
        {"reset", run_reset}, {"detail", run_detail},     {"hotkeys", run_hotkeys},
    };
    struct stats_reply reply = {
        context, thread, format, &buffers->output.bytes, {format->text, format->text_size}};
    struct word name = word_take(&reply.arguments);
    if (context->options->gateway &&
        (word_is(name, "cluster") || word_is(name, "cachedump") || word_is(name, "hotkeys"))) {
        finish(&reply, false, NOT_AT_A_GATEWAY);
        return COMMAND_ANSWERED;
    }
    if (word_is(name, "cluster")) return COMMAND_ASKS;
    if (word_is(name, "cachedump"))
        return start_cachedump(&reply, &buffers->dump) ? COMMAND_DUMPS : COMMAND_ANSWERED;
    size_t i = 0;
    while (i < COUNT_OF(groups) && !word_is(name, groups[i].name)) i++;
    if (i < COUNT_OF(groups))
        groups[i].run(&reply);
    else
        finish(&reply, false, "ERROR");
    return COMMAND_ANSWERED;
}
