/* What a connection needs only while it has input, a batch or output, and so borrows from its
 * worker's pool. Borrowed buffers count towards --buffer-memory. Only the worker's thread may call.
 */
#pragma once

#include "base/state_machine.h"
#include "node/client/dump.h"
#include "node/client/memory_queue.h"
#include "node/protocol/protocol.h"
#include "replication/dispatch/batch.h"

enum {
    INPUT_BYTES = 64 << 10, /* a larger request gets a buffer of its own */
    SMALL_BYTES = 16 << 10, /* of input or output */
};

/*   WAITING <-> RUNNING <-> IDLE <-> DUMPING or ASKING, if the batch ended with such a command.
 *   Those two also lead to each other.
 *
 * Input must not move except in IDLE, since the batch points into it. */
enum serve_phase {
    PHASE_IDLE,
    PHASE_RUNNING, /* the batch goes on as soon as there is room for output */
    PHASE_WAITING, /* for other workers or nodes */
    PHASE_DUMPING, /* listing keys, a step at a time */
    PHASE_ASKING,  /* for the other nodes' stats, or for a listing's keys from the disk */
};

struct conn_buffers {
    enum serve_phase phase;
    char *input; /* `room`, or a larger buffer on the heap */
    size_t input_start, input_end, input_capacity;
    size_t wanted_bytes; /* the size of the request that is still arriving, if that is known */
    struct outbox output;

    struct batch *batch;
    struct reply_format *formats; /* parallel to the batch's requests */
    uint32_t format_count, format_capacity;
    uint64_t batch_started_ns;
    bool batch_writes;
    bool batch_is_untimed; /* it has ended, and its latency is yet to be counted */
    struct dump dump;

    struct budget_share *share;
    struct memory_waiter *borrower; /* that of the connection which has them */
    bool is_kept;                   /* beyond the event that they were borrowed for */
    LIST_ENTRY(conn_buffers) links; /* among the worker's kept or spare ones */
    size_t held_bytes;              /* their part of the worker's share of memory */
    size_t least_bytes;             /* the least that they count as, having been granted that */
    size_t touched_bytes;           /* of `room`, by reads that were not small */
    size_t moved_bytes;             /* read or sent since `progress_ms` */
    uint64_t progress_ms;
    uint64_t waited_ms; /* when they were last seen waiting for other than the client */

    char room[INPUT_BYTES];
};

/* Set the first two fields, and zero the rest. */
struct buffer_pool {
    const struct budget *budget;
    struct budget_share *share;
    LIST_HEAD(, conn_buffers) spare;
    uint32_t spare_count;
};

struct conn_buffers *buffer_pool_borrow(struct buffer_pool *pool, struct memory_waiter *borrower);

/* In PHASE_IDLE, with no output. It also takes kept buffers off their list. */
void buffer_pool_return(struct buffer_pool *pool, struct conn_buffers *buffers);
void buffer_pool_free_spares(struct buffer_pool *pool);

/* In PHASE_IDLE, when the parser needs more: moves the input to make room. Returns 0, or the
 * capacity that the input must grow to first. */
size_t conn_buffers_make_room(struct conn_buffers *buffers, size_t wanted_bytes);
void conn_buffers_grow(struct conn_buffers *buffers, size_t capacity);

/* In PHASE_IDLE. */
void conn_buffers_close_batch(struct conn_buffers *buffers);

/* Frees what a stalled connection is not using. */
void conn_buffers_trim(struct conn_buffers *buffers);

/* Brings the worker's share up to date with what the buffers hold. */
void conn_buffers_count_memory(struct conn_buffers *buffers);

static inline void conn_buffers_move_to(struct conn_buffers *buffers, enum serve_phase phase) {
    static const state_set moves[] = {
        [PHASE_IDLE] = STATE(PHASE_RUNNING) | STATE(PHASE_DUMPING) | STATE(PHASE_ASKING),
        /* A batch that has paused for its client may be resumed meanwhile by another worker's
           reply. */
        [PHASE_RUNNING] = STATE(PHASE_RUNNING) | STATE(PHASE_WAITING) | STATE(PHASE_IDLE),
        [PHASE_WAITING] = STATE(PHASE_RUNNING),
        [PHASE_DUMPING] = STATE(PHASE_IDLE) | STATE(PHASE_ASKING),
        [PHASE_ASKING] = STATE(PHASE_IDLE) | STATE(PHASE_DUMPING),
    };
    STATE_MOVE(moves, buffers->phase, phase);
}

static inline void conn_buffers_note_touched(struct conn_buffers *buffers) {
    size_t size = MIN_OF(buffers->input_end, sizeof buffers->room);
    buffers->touched_bytes = MAX_OF(buffers->touched_bytes, size);
}

static inline bool conn_buffers_has_input(const struct conn_buffers *buffers) {
    return buffers->input_start < buffers->input_end;
}

static inline size_t conn_buffers_count_missing(const struct conn_buffers *buffers) {
    size_t size = buffers->input_end - buffers->input_start;
    return buffers->wanted_bytes - MIN_OF(buffers->wanted_bytes, size);
}

/* Whether they wait for something other than the client. */
static inline bool conn_buffers_waits(const struct conn_buffers *buffers) {
    return buffers->phase == PHASE_WAITING || buffers->phase == PHASE_ASKING;
}
