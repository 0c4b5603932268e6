/* Writes the items of one transfer request through a worker's data plane, as a client's batches
 * would, and counts what became of them. Only that worker's thread may call. */
#pragma once

#include "node/transfer/transfer_message.h"
#include "node/worker/worker.h"

/* Set the first four, and zero the rest. */
struct bulk_write {
    struct worker *worker;
    const struct transfer_request *request;
    struct wire_reader items; /* its bytes must last until `done`; it has failed if they are bad */
    void (*done)(struct bulk_write *write);

    uint32_t fates[FATE_COUNT];
    struct batch *batch;
    struct worker_task resume;
    uint64_t started_ms;
};

/* `done` may be called before it returns, and never is if the worker stops first. */
void bulk_write_start(struct bulk_write *write);
