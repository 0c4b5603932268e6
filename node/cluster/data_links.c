#include "node/cluster/data_links.h"

#include "node/cluster/cluster.h"
#include "node/net/socket.h"

enum {
    CONNECT_MS = 1300, /* time for two SYNs */
    SILENCE_MS = 5000,
    SMALLEST_READ_BYTES = 16 << 10,
    LARGEST_READ_BYTES = 256 << 10,
};

/* It is freed once the worker has let go of it and its channel is closed. */
struct connection {
    struct channel channel;
    struct link *link;     /* NULL once the worker has let go */
    struct outbox *outbox; /* the link's, while the channel is open */
    size_t read_bytes;     /* follows how much has been arriving at a time */
    struct data_links *links;
    struct greeting *greeting; /* while it is being dialled */
    LIST_ENTRY(connection) entry;
    bool has_channel;
};

struct data_links {
    struct worker *worker;
    struct greeter greeter;
    LIST_HEAD(, connection) connections;
    struct worker_call stop;
    bool stopped;
};

struct arrival {
    struct worker_call call;
    struct channel_socket socket;
};

static void free_if_unused(struct connection *connection) {
    if (connection->link || connection->has_channel) return;
    LIST_REMOVE(connection, entry);
    free(connection);
}

static void disconnect(struct connection *connection) {
    if (connection->greeting) greeting_cancel(connection->greeting);
    if (connection->has_channel) channel_close(&connection->channel);
    connection->greeting = NULL;
    connection->outbox = NULL;
}

void cluster_hang_up(void *worker, void *connection) {
    (void)worker;
    struct connection *unwanted = connection;
    unwanted->link = NULL;
    disconnect(unwanted);
    free_if_unused(unwanted);
}

static void lose(struct connection *connection) {
    struct link *link = connection->link;
    connection->outbox = NULL;
    link_closed(link, clock_now_ms());
    cluster_hang_up(NULL, connection);
}

/* A broken channel is noticed by its next read, where the worker may be told. */
void cluster_send(void *worker, void *connection) {
    (void)worker;
    struct connection *sender = connection;
    if (LIKELY(sender->outbox)) (void)channel_send(&sender->channel, sender->outbox);
}

static void on_readable(struct channel *channel) {
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);
    connection->links->worker->input_count++;
    struct buffer *inbox = link_inbox(connection->link);
    /* Stopping at the end of a large frame leaves nothing to move to the front of the inbox. */
    size_t wanted = MIN_OF(link_wants(connection->link), (size_t)LARGEST_READ_BYTES);
    size_t room = wanted >= SMALLEST_READ_BYTES ? wanted : connection->read_bytes;
    char *at = buffer_reserve(inbox, room);
    ssize_t size = channel_read(channel, at, room);
    if (UNLIKELY(size <= 0)) {
        if (size < 0) lose(connection);
        return;
    }
    buffer_commit(inbox, at + size);
    connection->read_bytes =
        MIN_OF(MAX_OF(2 * (size_t)size, (size_t)SMALLEST_READ_BYTES), (size_t)LARGEST_READ_BYTES);
    link_receive(connection->link, clock_now_ms());
}

static void on_writable(struct channel *channel) {
    cluster_send(NULL, CONTAINER_OF(channel, struct connection, channel));
}

static void on_failed(struct channel *channel) {
    lose(CONTAINER_OF(channel, struct connection, channel));
}

static void on_closed(struct channel *channel) {
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);
    connection->has_channel = false;
    free_if_unused(connection);
}

static struct connection *create(struct data_links *links) {
    struct connection *connection = must_calloc(1, sizeof *connection);
    *connection = (struct connection){.links = links, .read_bytes = SMALLEST_READ_BYTES};
    LIST_INSERT_HEAD(&links->connections, connection, entry);
    return connection;
}

static void plug_in(struct connection *connection, struct channel_socket socket) {
    static const struct channel_handler handler = {NULL, on_readable, on_writable, on_failed,
                                                   on_closed};
    socket_limit_silence(socket.fd, SILENCE_MS);
    channel_adopt(&connection->channel, connection->links->greeter.loop, &handler, socket);
    connection->has_channel = true;
}

static void start_sending(struct connection *connection) {
    connection->outbox = link_outbox(connection->link);
    cluster_send(NULL, connection);
}

static void on_greeted(void *context, const struct greeting_result *result) {
    struct connection *connection = context;
    connection->greeting = NULL;
    if (result->outcome != GREETING_DONE) {
        lose(connection);
        return;
    }
    plug_in(connection, result->socket);
    start_sending(connection);
}

void *cluster_dial(void *worker, struct link *link, const struct address *to, uint32_t number) {
    struct data_links *links = ((struct worker *)worker)->peers;
    struct connection *connection = create(links);
    connection->link = link;
    if (!links->stopped)
        connection->greeting =
            greeting_dial(&links->greeter, to, (struct link_purpose){LINK_DATA, number}, CONNECT_MS,
                          on_greeted, connection);
    return connection;
}

static void on_arrival(struct worker_call *call, struct worker *worker) {
    struct arrival *arrival = CONTAINER_OF(call, struct arrival, call);
    struct connection *connection = create(worker->peers);
    plug_in(connection, arrival->socket);
    free(arrival);
    connection->link = dataplane_worker_accept(worker->data_worker, connection, clock_now_ms());
    start_sending(connection);
}

void data_links_adopt(struct data_links *links, struct channel_socket socket) {
    struct arrival *arrival = must_calloc(1, sizeof *arrival);
    *arrival = (struct arrival){.call.run = on_arrival, .socket = socket};
    worker_post(links->worker, &arrival->call);
}

static void on_stop(struct worker_call *call, struct worker *worker) {
    (void)worker;
    struct data_links *links = CONTAINER_OF(call, struct data_links, stop);
    links->stopped = true;
    for (struct connection *at = LIST_FIRST(&links->connections); at; at = LIST_NEXT(at, entry))
        disconnect(at);
}

void data_links_stop(struct data_links *links) {
    worker_post(links->worker, &links->stop);
}

struct data_links *data_links_create(struct worker *worker, const struct greeter *like) {
    struct data_links *links = must_calloc(1, sizeof *links);
    *links = (struct data_links){.worker = worker,
                                 .greeter = {.loop = &worker->loop,
                                             .keyring = like->keyring,
                                             .tls = like->tls,
                                             .log.logger = like->log.logger},
                                 .stop.run = on_stop};
    worker->peers = links;
    return links;
}

void data_links_destroy(struct data_links *links) {
    for (struct connection *at = LIST_FIRST(&links->connections), *next = NULL; at; at = next) {
        next = LIST_NEXT(at, entry);
        free(at);
    }
    free(links);
}
