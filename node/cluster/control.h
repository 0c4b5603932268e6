/* The inside of a struct cluster. cluster.c sets it up and serves other threads; control.c is the
 * control thread, which connects the agent to the network, the disk and the workers. */
#pragma once

#include "node/cluster/control_queue.h"
#include "node/cluster/data_links.h"
#include "node/cluster/greeter.h"
#include "node/cluster/mismatch_blame.h"
#include "node/cluster/queries.h"
#include "node/disk/saver.h"
#include "node/locator/locator.h"
#include "node/peer/binding.h"
#include "node/peer/packets.h"
#include "node/peer/port.h"

struct cluster {
    /* Fixed before the control thread starts. */
    struct cluster_config config;
    struct dataplane *dataplane;
    const struct store *store;
    struct data_links *workers[DATAPLANE_MAX_WORKERS];
    struct ring_feed *feed;
    pthread_t thread;

    /* Between threads. Whoever sets a flag then posts to the queue. */
    struct control_queue queue;
    atomic_bool report_waiting, leave_wanted, stop_wanted;
    pthread_mutex_t view_lock; /* for the next two, which only the control thread changes */
    struct cluster_status *status;
    struct ring *ring;

    /* The control thread's. */
    uv_loop_t loop;
    uv_prepare_t before_wait;
    uv_timer_t alarm;
    struct agent *agent;
    struct binding binding;
    struct address advertised;
    struct locator *locator;
    address_array seeds;
    struct handshaker handshaker;
    struct data_dir *dir; /* until the saver takes it over */
    struct saver *saver;
    struct packets *packets; /* NULL while the binding is closed */
    struct greeter *greeter;
    struct port *port;
    struct control_conns *control_conns;
    struct queries queries;
    uint64_t due_ms, next_status_ms, next_memory_report_ms, end_ms, next_bind_log_ms, trim_ms;
    struct failure fatal; /* empty: none */
    bool warned_of_seeds, ended;
};

struct cluster_call {
    struct control_task task;
    struct cluster *cluster;
    struct asker asker;
    struct buffer reply;
};

/* The agent's callbacks. */
struct agent_host control_agent_host(struct cluster *cluster);

/* A greeter_config's `arrived`, given the cluster. */
void control_admit(void *cluster, struct conn_socket socket, const struct link_purpose *purpose);

/* The control thread's whole life, given the cluster. It closes the queue and every handle
 * that it opened. */
void *control_run(void *argument);
