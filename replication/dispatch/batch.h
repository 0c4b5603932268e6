/* Runs one batch of one client's requests, wherever their keys live, and answers them in order.
 *
 * Open a batch (dataplane_worker_open_batch) when a client has input, add every request that is
 * complete, and run it until it is done. Then close it, or add the next batch. Batches are pooled,
 * so an idle client needs none. The keys and values of a batch must stay where they are until it is
 * done, even if the client has gone: a batch cannot be abandoned, and --request-timeout bounds each
 * wait.
 *
 * Requests for one key take effect in order. Among different keys, plain gets, sets, deletes,
 * touches, gats, appends and prepends overlap, and so does a run of one other write command. Any
 * other change of command waits for all before it (lock, then read). A delete waits for all other
 * kinds of write before it, and the batch's last write for all writes (store, then unlock). Other
 * writes to one vnode overlap, and keep their order. */
#pragma once

#include "store/request.h"

enum { BATCH_MAX_REQUESTS = 1024 };

struct batch;

struct batch_host {
    /* The result of request `index`. It comes in order, only inside batch_run, and perhaps under
     * a store lock, unless the op is OP_NONE. Return false to pause after it: nothing more runs
     * until the host calls batch_run again. A read that timed out is a miss. */
    bool (*answer)(void *context, uint32_t index, const struct request *request,
                   const struct result *result);

    /* From dataplane_worker_turn: the batch can go on, so call batch_run, here or later. */
    void (*resume)(void *context);
};

/* Only while it is not running. */
void batch_close(struct batch *batch);

/* Where to write the batch's next request, or NULL if the batch is full, which it is sooner while
 * memory is short. The request is part of the
 * batch once batch_add is called, which fills in the key's hash and vnode. */
struct request *batch_next(struct batch *batch);
void batch_add(struct batch *batch, struct request *request);

/* Whether the batch so far changes any key. */
bool batch_has_writes(const struct batch *batch);

/* Once it is filled, for writes that nothing depends on: the last need not wait for the others. */
void batch_waive_last_write(struct batch *batch);

enum batch_state {
    BATCH_DONE,    /* all is answered, and the batch is empty again */
    BATCH_WAITING, /* `resume` will be called */
    BATCH_PAUSED,  /* `answer` returned false */
    BATCH_STARVED, /* the next value has no memory; run it again, until it has or times out */
};

enum batch_state batch_run(struct batch *batch, uint64_t now_ms);

/* Whether the batch has waited long enough that the answers so far should be sent. Until then,
 * holding them back while the batch is waiting saves a write. */
bool batch_is_slow(const struct batch *batch);

/* The memory that the host is to count for the batch. It counts large results itself. */
size_t batch_count_own_bytes(const struct batch *batch);
