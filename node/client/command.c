#include "node/client/command.h"

#include "node/client/accounts.h"
#include "node/client/discovery.h"
#include "node/net/socket.h"
#include "node/system/logging.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

static void reply(struct connection *connection, const struct reply_format *format, bool ok,
                  const char *line) {
    protocol_print_outcome(format, ok, line, &connection->buffers->output.bytes);
}

static struct address_text origin_of(const struct connection *connection) {
    struct address from = socket_remote_address(connection->fd);
    if (from.port) return address_format(&from);
    bool is_tcp = socket_local_address(connection->fd).port != 0;
    return is_tcp ? (struct address_text){"a client that has gone"}
                  : (struct address_text){"the unix socket"};
}

COLD void command_log_flush(struct command_runner *runner, const struct connection *connection,
                            int32_t delay_s) {
    if (!log_is_due(&runner->next_flush_log_ms, clock_now_ms())) {
        runner->unlogged_flushes++;
        return;
    }
    struct buffer line = {0};
    buffer_printf(&line, "flush_all from %s", origin_of(connection).text);
    if (connection->user) buffer_printf(&line, ", logged in as %s", connection->user);
    if (delay_s > 0) buffer_printf(&line, ", due in %" PRId32 " s", delay_s);
    if (runner->unlogged_flushes)
        buffer_printf(&line, "; %" PRIu64 " before it went unlogged", runner->unlogged_flushes);
    runner->unlogged_flushes = 0;
    log_line(&runner->context->logger, LOG_LEVEL_INFO, "%s", buffer_data(&line));
    buffer_free(&line);
}

static void log_in(struct command_runner *runner, struct connection *connection,
                   const struct reply_format *format) {
    struct worker_stats *stats = &connection->table->stats;
    struct word user;
    struct word password;
    bool is_login = protocol_read_login(format, &user, &password);
    connection->user = is_login ? accounts_find(runner->context->accounts, user, password) : NULL;
    bool ok = connection->user != NULL;
    connection->parser.locked = !ok;
    count_stat(stats, STAT_AUTH_CMDS);
    if (!ok) count_stat(stats, STAT_AUTH_ERRORS);
    if (!ok && log_is_due(&runner->next_login_log_ms, clock_now_ms()))
        log_line(&runner->context->logger, LOG_LEVEL_WARNING, "refused a login from %s",
                 origin_of(connection).text);
    reply(connection, format, ok,
          ok         ? "STORED"
          : is_login ? "CLIENT_ERROR authentication failure"
                     : "CLIENT_ERROR bad authentication token format");
}

/* `classes` is "all", "hash" or numbers between commas. False if it is none of these. */
static bool read_classes(struct word classes, bool *has_items) {
    *has_items = word_is(classes, "all") || word_is(classes, "hash");
    if (*has_items) return true;
    for (const char *at = classes.data, *end = at + classes.size; at < end;) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        struct word word = {at, (size_t)((comma ? comma : end) - at)};
        uint64_t class = 0;
        if (!word_to_uint64(word, &class) || !class || class >= SLAB_CLASSES) return false;
        *has_items |= class == ONLY_SLAB_CLASS;
        at += word.size + (comma != NULL);
    }
    return true;
}

static enum command_outcome list_keys(const struct options *options, struct connection *connection,
                                      const struct reply_format *format, enum dump_style style) {
    bool has_items = false;
    if (options->dump_disabled) {
        reply(connection, format, false,
              style == DUMP_META ? "ERROR metadump not allowed" : "ERROR key dump not allowed");
        return COMMAND_ANSWERED;
    }
    if (options->gateway) {
        reply(connection, format, false, NOT_AT_A_GATEWAY);
        return COMMAND_ANSWERED;
    }
    if (!read_classes((struct word){format->text, format->text_size}, &has_items)) {
        reply(connection, format, false, "BADCLASS invalid class id");
        return COMMAND_ANSWERED;
    }
    connection->buffers->dump =
        (struct dump){.style = style, .keys_left = has_items ? UINT64_MAX : 0};
    return COMMAND_DUMPS;
}

static void list_nodes(const struct client_context *context, struct connection *connection,
                       const struct reply_format *format) {
    struct buffer list = {0};
    discovery_put(context->stats->cluster, context->options, connection->fd, &list);
    protocol_print_config(format, (struct word){buffer_data(&list), buffer_size(&list)},
                          &connection->buffers->output.bytes);
    buffer_free(&list);
}

static void shut_down(const struct options *options, struct connection *connection,
                      const struct reply_format *format) {
    if (!options->shutdown_enabled) {
        reply(connection, format, false, "ERROR: shutdown not enabled");
        return;
    }
    connection->ending = true;
    kill(getpid(), SIGUSR1);
}

enum command_outcome command_run(struct command_runner *runner, struct connection *connection,
                                 const struct reply_format *format) {
    struct client_context *context = runner->context;
    switch ((enum command)format->command) {
    case COMMAND_NONE:
        break;
    case COMMAND_STATS:
        return stats_command_run(context, runner->thread, connection->buffers, format);
    case COMMAND_METADUMP:
        return list_keys(context->options, connection, format, DUMP_META);
    case COMMAND_MGDUMP:
        return list_keys(context->options, connection, format, DUMP_MG);
    case COMMAND_CONFIG:
        list_nodes(context, connection, format);
        break;
    case COMMAND_SHUTDOWN:
        shut_down(context->options, connection, format);
        break;
    case COMMAND_LOGIN:
        log_in(runner, connection, format);
        break;
    case COMMAND_VERBOSITY:
        logging_set_verbosity(format->number);
        reply(connection, format, true, "OK");
        break;
    case COMMAND_REFRESH_CERTS: {
        bool ok = client_context_reload_tls(context, &runner->reload_log);
        reply(connection, format, ok, ok ? "OK" : "SERVER_ERROR cannot reload; the log says why");
        break;
    }
    }
    return COMMAND_ANSWERED;
}
