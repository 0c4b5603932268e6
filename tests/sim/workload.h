/* Random traffic: pipelined batches of every kind of request, through every running node.
 *
 * Most of it goes to a few hot keys, so that requests collide. These change as time passes and the
 * old ones are only read, so that damage to them is not overwritten before it is found. Each new
 * epoch brings a burst, so that changes of role meet requests in flight. */
#pragma once

#include "tests/sim/world.h"

struct workload {
    struct world *world;
    uint64_t gap_ns; /* between batches, on average */
    uint32_t hot_keys;
    uint32_t most_requests; /* of a batch; unless it is 1, a few are eight times as long */
    uint32_t write_percent;
    uint32_t delete_percent; /* of plain writes */
    uint32_t fancy_percent;  /* of requests: anything but plain gets, sets and deletes */
    uint32_t large_percent;  /* of values */
    uint32_t ttl_percent;
    uint32_t pause_percent;
    uint32_t flush_permille; /* of batches */
    bool delays_flushes;

    uint32_t first_hot_key, batch_count;
    uint64_t chosen_tokens;
};

/* A moderate mix without flushes, for the caller to adjust. It lasts as long as the world. */
struct workload *workload_start(struct world *world);

/* Sends a few more batches within the next milliseconds. */
void workload_burst(struct workload *workload, uint32_t pipelines);

/* Leaves the hot keys as they are, and takes others. */
void workload_move_on(struct workload *workload);

/* Sets every key to a value of a few kilobytes, so that a refill takes many steps. */
void workload_preload(struct workload *workload, struct node *via);
