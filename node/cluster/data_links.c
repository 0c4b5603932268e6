#include "node/cluster/data_links.h"

#include "node/cluster/cluster.h"
#include "node/net/socket.h"
#include "node/peer/timers.h"

enum {
    SMALLEST_READ_BYTES = 16 << 10,
    LARGEST_READ_BYTES = 256 << 10,
};

/* It is freed once the data plane has let go of it and its conn is closed. */
struct data_conn {
    struct conn conn;
    struct link *link;     /* NULL once the data plane has let go */
    struct outbox *outbox; /* the link's, while the conn is open */
    size_t read_bytes;     /* follows how much has been arriving at a time */
    struct data_links *links;
    struct handshake *handshake; /* while it is being dialled */
    LIST_ENTRY(data_conn) entry;
    bool has_conn;
};

struct data_links {
    struct worker *worker;
    struct handshaker handshaker;
    LIST_HEAD(, data_conn) connections;
    struct worker_task stop;
    bool stopped;
};

struct accepted_link {
    struct worker_task task;
    struct conn_socket socket;
    struct link_purpose purpose;
};

static void free_if_unused(struct data_conn *connection) {
    if (connection->link || connection->has_conn) return;
    LIST_REMOVE(connection, entry);
    free(connection);
}

static void disconnect(struct data_conn *connection) {
    if (connection->handshake) handshake_cancel(connection->handshake);
    if (connection->has_conn) conn_close(&connection->conn);
    connection->handshake = NULL;
    connection->outbox = NULL;
}

void data_links_hang_up(void *worker, void *connection) {
    (void)worker;
    struct data_conn *unwanted = connection;
    unwanted->link = NULL;
    disconnect(unwanted);
    free_if_unused(unwanted);
}

static void lose(struct data_conn *connection) {
    struct link *link = connection->link;
    connection->outbox = NULL;
    link_closed(link, clock_now_ms());
    data_links_hang_up(NULL, connection);
}

/* A broken conn is noticed by its next read, where the data plane may be told. */
void data_links_send(void *worker, void *connection) {
    (void)worker;
    struct data_conn *sender = connection;
    if (LIKELY(sender->outbox)) (void)conn_send(&sender->conn, sender->outbox);
}

static void on_readable(struct conn *conn) {
    struct data_conn *connection = CONTAINER_OF(conn, struct data_conn, conn);
    connection->links->worker->input_count++;
    struct buffer *inbox = link_inbox(connection->link);
    /* Stopping at the end of a large frame leaves nothing to move to the front of the inbox. */
    size_t wanted = MIN_OF(link_wants(connection->link), (size_t)LARGEST_READ_BYTES);
    size_t room = wanted >= SMALLEST_READ_BYTES ? wanted : connection->read_bytes;
    char *at = buffer_reserve(inbox, room);
    ssize_t size = conn_read(conn, at, room);
    if (UNLIKELY(size <= 0)) {
        if (size < 0) lose(connection);
        return;
    }
    buffer_commit(inbox, at + size);
    connection->read_bytes =
        MIN_OF(MAX_OF(2 * (size_t)size, (size_t)SMALLEST_READ_BYTES), (size_t)LARGEST_READ_BYTES);
    link_receive(connection->link, clock_now_ms());
}

static void on_writable(struct conn *conn) {
    data_links_send(NULL, CONTAINER_OF(conn, struct data_conn, conn));
}

static void on_failed(struct conn *conn) {
    lose(CONTAINER_OF(conn, struct data_conn, conn));
}

static void on_closed(struct conn *conn) {
    struct data_conn *connection = CONTAINER_OF(conn, struct data_conn, conn);
    connection->has_conn = false;
    free_if_unused(connection);
}

static struct data_conn *create(struct data_links *links) {
    struct data_conn *connection = must_calloc(1, sizeof *connection);
    *connection = (struct data_conn){.links = links, .read_bytes = SMALLEST_READ_BYTES};
    LIST_INSERT_HEAD(&links->connections, connection, entry);
    return connection;
}

static void plug_in(struct data_conn *connection, struct conn_socket socket) {
    static const struct conn_handler handler = {NULL, on_readable, on_writable, on_failed,
                                                on_closed};
    socket_limit_silence(socket.fd, DATA_SILENCE_MS);
    conn_adopt(&connection->conn, connection->links->handshaker.loop, &handler, socket);
    connection->has_conn = true;
}

static void start_sending(struct data_conn *connection) {
    connection->outbox = link_outbox(connection->link);
    data_links_send(NULL, connection);
}

static void on_handshake(void *context, const struct handshake_result *result) {
    struct data_conn *connection = context;
    connection->handshake = NULL;
    if (result->outcome != HANDSHAKE_DONE) {
        lose(connection);
        return;
    }
    plug_in(connection, result->socket);
    start_sending(connection);
}

void *data_links_dial(void *worker, struct link *link, const struct address *to,
                      const struct link_identity *identity) {
    struct data_links *links = ((struct worker *)worker)->peers;
    struct data_conn *connection = create(links);
    connection->link = link;
    if (!links->stopped)
        connection->handshake =
            handshake_dial(&links->handshaker, to, (struct link_purpose){LINK_DATA, *identity},
                           PEER_CONNECT_MS, on_handshake, connection);
    return connection;
}

static void on_arrival(struct worker_task *task, struct worker *worker) {
    struct accepted_link *arrival = CONTAINER_OF(task, struct accepted_link, task);
    struct data_conn *connection = create(worker->peers);
    plug_in(connection, arrival->socket);
    connection->link =
        link_accept(worker->data_worker, connection, &arrival->purpose.identity, clock_now_ms());
    free(arrival);
    if (connection->link)
        start_sending(connection);
    else
        data_links_hang_up(worker, connection);
}

void data_links_adopt(struct data_links *links, struct conn_socket socket,
                      const struct link_purpose *purpose) {
    struct accepted_link *arrival = must_calloc(1, sizeof *arrival);
    *arrival =
        (struct accepted_link){.task.run = on_arrival, .socket = socket, .purpose = *purpose};
    worker_post(links->worker, &arrival->task);
}

static void on_stop(struct worker_task *task, struct worker *worker) {
    (void)worker;
    struct data_links *links = CONTAINER_OF(task, struct data_links, stop);
    links->stopped = true;
    for (struct data_conn *at = LIST_FIRST(&links->connections); at; at = LIST_NEXT(at, entry))
        disconnect(at);
}

void data_links_stop(struct data_links *links) {
    worker_post(links->worker, &links->stop);
}

struct data_links *data_links_create(struct worker *worker, const struct handshaker *like) {
    struct data_links *links = must_calloc(1, sizeof *links);
    *links = (struct data_links){.worker = worker,
                                 .handshaker = {.loop = &worker->loop,
                                                .keyring = like->keyring,
                                                .tls = like->tls,
                                                .log.logger = like->log.logger},
                                 .stop.run = on_stop};
    worker->peers = links;
    return links;
}

void data_links_destroy(struct data_links *links) {
    for (struct data_conn *at = LIST_FIRST(&links->connections), *next = NULL; at; at = next) {
        next = LIST_NEXT(at, entry);
        free(at);
    }
    free(links);
}
