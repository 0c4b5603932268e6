#include "node/client/connection.h"

#include "node/system/clock.h"

#include <stdlib.h>

struct connection *connection_create(struct connection_table *table, int fd,
                                     const struct parser *parser) {
    struct connection *connection = must_calloc(1, sizeof *connection);
    connection->table = table;
    connection->fd = fd;
    connection->parser = *parser;
    connection->active_ms = clock_now_ms();
    pthread_mutex_lock(&table->lock);
    LIST_INSERT_HEAD(&table->open, connection, links);
    pthread_mutex_unlock(&table->lock);
    table->live_count++;
    return connection;
}

NOINLINE void connection_free(struct connection *connection) {
    CHECK(connection->released && !connection->buffers && !connection->waiter.awaits);
    connection->table->live_count--;
    free(connection);
}

NOINLINE void connection_drop(struct connection *connection) {
    if (connection->gone) return;
    connection->gone = connection->ending = true;
    connection->blocked = false;
    struct connection_table *table = connection->table;
    pthread_mutex_lock(&table->lock);
    LIST_REMOVE(connection, links);
    pthread_mutex_unlock(&table->lock);
    atomic_fetch_sub_explicit(&table->stats.open_connections, 1, memory_order_relaxed);
    conn_close(&connection->conn);
    if (connection->buffers) outbox_free(&connection->buffers->output);
}

void connection_flush(struct connection *connection) {
    struct conn_buffers *buffers = connection->buffers;
    size_t size = outbox_size(&buffers->output);
    if (connection->gone) outbox_consume(&buffers->output, size);
    if (connection->gone || (!size && !connection->blocked)) return;
    enum conn_sent sent = conn_send(&connection->conn, &buffers->output);
    size -= outbox_size(&buffers->output);
    buffers->moved_bytes += size;
    tally_add(&connection->table->stats.counters[STAT_BYTES_WRITTEN], size);
    connection->blocked = sent == CONN_BLOCKED;
    if (sent == CONN_BROKEN) connection_drop(connection);
}
