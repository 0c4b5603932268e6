/* Commands about the node rather than an item. */
#include "node/client/accounts.h"
#include "node/client/connection.h"
#include "node/net/socket.h"
#include "node/system/logging.h"

#include <signal.h>
#include <unistd.h>

static void reply(struct connection *connection, const struct reply_format *format, bool ok,
                  const char *line) {
    protocol_print_outcome(format, ok, line, &connection->buffers->output.bytes);
}

static void log_in(struct connection *connection, const struct reply_format *format) {
    struct client_worker *worker = connection->worker;
    struct word user;
    struct word password;
    bool is_login = protocol_read_login(format, &user, &password);
    bool ok = is_login && accounts_allow(worker->clients->accounts, user, password);
    connection->parser.locked = !ok;
    count_stat(worker, STAT_AUTH_CMDS);
    if (!ok) count_stat(worker, STAT_AUTH_ERRORS);
    if (!ok && log_is_due(&worker->next_login_log_ms, clock_now_ms())) {
        struct address from = socket_remote_address(connection->fd);
        log_line(&worker->clients->server->logger, LOG_LEVEL_WARNING, "refused a login from %s",
                 from.port ? address_format(&from).text : "the unix socket");
    }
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

static void list_keys(struct connection *connection, const struct reply_format *format,
                      enum dump_style style) {
    bool has_items = false;
    if (connection->worker->clients->server->options->dump_disabled)
        reply(connection, format, false,
              style == DUMP_META ? "ERROR metadump not allowed" : "ERROR key dump not allowed");
    else if (!read_classes((struct word){format->text, format->text_size}, &has_items))
        reply(connection, format, false, "BADCLASS invalid class id");
    else
        dump_start(connection, style, has_items, UINT64_MAX);
}

static void shut_down(struct connection *connection, const struct reply_format *format) {
    if (!connection->worker->clients->server->options->shutdown_enabled) {
        reply(connection, format, false, "ERROR: shutdown not enabled");
        return;
    }
    connection->ending = true;
    kill(getpid(), SIGUSR1);
}

void command_run(struct connection *connection, const struct reply_format *format) {
    switch ((enum command)format->command) {
    case COMMAND_NONE:
        break;
    case COMMAND_STATS:
        stats_command_run(connection, format);
        break;
    case COMMAND_METADUMP:
        list_keys(connection, format, DUMP_META);
        break;
    case COMMAND_MGDUMP:
        list_keys(connection, format, DUMP_MG);
        break;
    case COMMAND_CONFIG:
        discovery_run(connection);
        break;
    case COMMAND_SHUTDOWN:
        shut_down(connection, format);
        break;
    case COMMAND_LOGIN:
        log_in(connection, format);
        break;
    case COMMAND_VERBOSITY:
        logging_set_verbosity(format->number);
        reply(connection, format, true, "OK");
        break;
    case COMMAND_REFRESH_CERTS: {
        bool ok = clients_refresh_tls(connection->worker->clients, &connection->worker->reload_log);
        reply(connection, format, ok, ok ? "OK" : "SERVER_ERROR cannot reload; the log says why");
        break;
    }
    }
}
