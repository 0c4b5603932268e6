/* Commands about the node rather than an item. */
#include "node/client/accounts.h"
#include "node/client/connection.h"
#include "node/logging.h"
#include "node/net/socket.h"
#include "node/peer/cluster.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void reply(struct connection *connection, const struct form *form, bool ok,
                  const char *line) {
    protocol_print_outcome(form, ok, line, &connection->workspace->output.bytes);
}

static void log_in(struct connection *connection, const struct form *form) {
    struct desk *desk = connection->desk;
    struct word user;
    struct word password;
    bool is_login = protocol_read_login(form, &user, &password);
    bool ok = is_login && accounts_allow(desk->clients->accounts, user, password);
    connection->parser.locked = !ok;
    desk_count(desk, STAT_AUTH_CMDS);
    if (!ok) desk_count(desk, STAT_AUTH_ERRORS);
    if (!ok && log_is_due(&desk->next_login_log_ms, clock_now_ms())) {
        struct address from = socket_remote_address(connection->fd);
        log_line(&desk->clients->server->logger, LOG_LEVEL_WARNING, "refused a login from %s",
                 from.port ? address_format(&from).text : "the unix socket");
    }
    reply(connection, form, ok,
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

static void list_keys(struct connection *connection, const struct form *form,
                      enum dump_style style) {
    bool has_items = false;
    if (connection->desk->clients->server->options->dump_disabled)
        reply(connection, form, false,
              style == DUMP_META ? "ERROR metadump not allowed" : "ERROR key dump not allowed");
    else if (!read_classes((struct word){form->text, form->text_size}, &has_items))
        reply(connection, form, false, "BADCLASS invalid class id");
    else
        dump_start(connection, style, has_items, UINT64_MAX);
}

struct contact {
    struct address_text ip;
    uint16_t port;
};

static int compare_contacts(const void *a, const void *b) {
    const struct contact *left = a;
    const struct contact *right = b;
    int order = strcmp(left->ip.text, right->ip.text);
    return order ? order : left->port - right->port;
}

/* Clients hash over this list, so it holds the nodes that will stay and leaves out witnesses and
 * nodes with no TCP port. */
static size_t list_contacts(const struct cluster_status *status, struct contact *contacts) {
    size_t count = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        bool serves = node->state != NODE_JOINING && node->state != NODE_DOWN &&
                      node->state != NODE_LEAVING && node->state != NODE_DRAINED;
        if (serves && node->profile.weight && node->address.port && node->profile.client_port)
            contacts[count++] =
                (struct contact){address_format_ip(&node->address), node->profile.client_port};
    }
    qsort(contacts, count, sizeof *contacts, compare_contacts);
    return count;
}

/* ElastiCache's discovery. The version is the epoch, which rises whenever a node's copies move. A
 * node that knows no others lists the address that the client reached it at. */
static void describe_cluster(struct connection *connection) {
    struct cluster *cluster = connection->desk->clients->server->cluster;
    struct cluster_status *status = cluster ? cluster_read_status(cluster) : NULL;
    struct contact *contacts = must_calloc(1 + (status ? status->node_count : 0), sizeof *contacts);
    size_t count = status ? list_contacts(status, contacts) : 0;
    if (!count) {
        struct address own = socket_local_address(connection->fd);
        contacts[0] = (struct contact){address_format_ip(&own), own.port};
        count = own.port != 0;
    }
    struct buffer body = {0};
    buffer_printf(&body, "%u\n", 1 + (status ? status->epoch : 0));
    for (size_t i = 0; i < count; i++)
        buffer_printf(&body, "%s%s|%s|%u", i ? " " : "", contacts[i].ip.text, contacts[i].ip.text,
                      contacts[i].port);
    buffer_printf(&connection->workspace->output.bytes, "CONFIG cluster 0 %zu\r\n%.*s\n\r\nEND\r\n",
                  buffer_size(&body) + 1, (int)buffer_size(&body), buffer_data(&body));
    buffer_free(&body);
    free(contacts);
    free(status);
}

static void shut_down(struct connection *connection, const struct form *form) {
    if (!connection->desk->clients->server->options->shutdown_enabled) {
        reply(connection, form, false, "ERROR: shutdown not enabled");
        return;
    }
    connection->ending = true;
    kill(getpid(), SIGUSR1);
}

void command_run(struct connection *connection, const struct form *form) {
    switch ((enum command)form->command) {
    case COMMAND_NONE:
        break;
    case COMMAND_STATS:
        stats_command_run(connection, form);
        break;
    case COMMAND_METADUMP:
        list_keys(connection, form, DUMP_META);
        break;
    case COMMAND_MGDUMP:
        list_keys(connection, form, DUMP_MG);
        break;
    case COMMAND_CONFIG:
        describe_cluster(connection);
        break;
    case COMMAND_SHUTDOWN:
        shut_down(connection, form);
        break;
    case COMMAND_LOGIN:
        log_in(connection, form);
        break;
    case COMMAND_VERBOSITY:
        logging_set_verbosity(form->number);
        reply(connection, form, true, "OK");
        break;
    case COMMAND_REFRESH_CERTS: {
        bool ok = clients_refresh_tls(connection->desk->clients, &connection->desk->reload_log);
        reply(connection, form, ok, ok ? "OK" : "SERVER_ERROR cannot reload; the log says why");
        break;
    }
    }
}
