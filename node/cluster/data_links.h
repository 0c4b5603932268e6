/* The connections under one worker's data links. Their state is in its `peers`. */
#pragma once

#include "node/peer/handshake.h"
#include "node/worker/worker.h"

struct data_links;

/* Before the worker starts. `like` gives the keys and the logger. */
struct data_links *data_links_create(struct worker *worker, const struct handshaker *like);

/* Any thread. Gives the worker a connection that a peer dialled, after its handshake. */
void data_links_adopt(struct data_links *links, struct conn_socket socket,
                      const struct link_purpose *purpose);

/* Any thread, once, after the last data_links_adopt. Has the worker close every connection. The
 * data plane is not told; to it they, and any that it dials later, are merely silent. */
void data_links_stop(struct data_links *links);

/* After the worker has stopped. */
void data_links_destroy(struct data_links *links);

/* A dataplane_worker_host's callbacks, with the worker as their context. */
void *data_links_dial(void *worker, struct link *link, const struct address *to,
                      const struct link_identity *identity);
void data_links_send(void *worker, void *connection);
void data_links_hang_up(void *worker, void *connection);
