/* Clients: each batch is what one connection had pipelined when its node read it.
 *
 * Every answer goes to the history to be judged. This file checks that answers come in order, and
 * that none takes longer than the request timeout while the workers of its node run. */
#pragma once

#include "tests/sim/process.h"

/* One request. Calls and batches last as long as the world. */
struct call {
    struct request request; /* `flags` is its id, by which the history knows it on any node */
    struct pipeline *pipeline;
    uint32_t key;
    uint32_t decision; /* its place in the key's history; 0 until a primary decides it */
    uint64_t answered_ns;
    uint64_t started_ns;  /* its batch's, at the answer */
    uint64_t waited_ns;   /* since the answer before it */
    struct result result; /* without the bytes */
    uint64_t digest;      /* of the bytes */
};

struct pipeline {
    struct worker *worker;
    struct batch *batch;
    struct call *calls;
    uint32_t count, capacity, answered;
    uint32_t pause_percent; /* how often the client stops reading for a moment */
    uint64_t pause_ns;      /* unless 0, the length of that moment */
    uint64_t sent_ns, progress_ns;
    uint64_t started_ns; /* when its node took it up, or did so again after a pause */
    bool paused, done;
    struct pipeline *next; /* among those that are not done */
};

struct client_stats {
    uint64_t hits, misses, writes, failed_writes, longest_read_ns, longest_write_ns;
};

struct clients *clients_create(struct world *world);
void clients_destroy(struct clients *clients);

/* The process has ended, and its batches get no more answers. */
void clients_abandon(struct process *process);

/* When the oldest batch that is not done was sent, or NEVER. */
uint64_t clients_waiting_since(const struct clients *clients);

/* The node's batches that are not done. */
uint32_t clients_count_waiting(const struct clients *clients, const struct node *node);

/* Of the answers that trusted nodes gave since the last call. */
struct client_stats clients_take_stats(struct clients *clients);

/* NULL if there is no such call. */
struct call *clients_find(const struct clients *clients, uint32_t id);

/* A batch of up to `capacity` requests, for one of the running node's workers. */
struct pipeline *pipeline_open(struct node *node, uint32_t capacity);

/* Fills in the request's key and id. Without a value, it gets `value_size` bytes of its own. */
struct call *pipeline_add(struct pipeline *pipeline, uint32_t key, struct request request);
void pipeline_send(struct pipeline *pipeline);

/* Runs the world until the batch, which was sent, is done. */
void pipeline_await(struct pipeline *pipeline);

struct call_text {
    char text[200];
};

/* Such as "#12 set k3 via n1". */
struct call_text call_describe(const struct call *call);

/* Of a value's bytes. Never 0. */
uint64_t value_digest(struct value value);
