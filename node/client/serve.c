#include "node/client/serve.h"

#include "node/client/count.h"

#include <time.h>

enum {
    NS_PER_MS = 1000000,
    OUTPUT_PAUSE_BYTES = 128 << 10, /* no request runs while this much is unsent */
    STEPS_PER_TURN = 16,            /* batches, or outputs sent, before other clients get a turn */
    PROGRESS_BYTES = 64 << 10,      /* moving this much shows that a client has not stalled */
};

NOINLINE static bool large_output_is_full(const struct connection *connection) {
    size_t size = outbox_size(&connection->buffers->output);
    if (size > connection->buffers->held_bytes) conn_buffers_count_memory(connection->buffers);
    return size >= OUTPUT_PAUSE_BYTES || budget_is_tight(request_loop_of(connection)->pool.budget);
}

static inline bool output_is_full(const struct connection *connection) {
    return UNLIKELY(outbox_size(&connection->buffers->output) > SMALL_BYTES) &&
           large_output_is_full(connection);
}

FLATTEN static bool answer(void *context, uint32_t index, const struct request *request,
                           const struct result *result) {
    struct connection *connection = context;
    struct conn_buffers *buffers = connection->buffers;
    const struct reply_format *format = &buffers->formats[index];
    struct request_loop *loop = request_loop_of(connection);
    count_request(&loop->table.stats, loop->context, format, request, result);
    if (UNLIKELY(connection->gone)) return true;
    protocol_print(format, request, result, &buffers->output);
    return !output_is_full(connection);
}

static void resume(void *context) {
    struct connection *connection = context;
    conn_buffers_move_to(connection->buffers, PHASE_RUNNING);
    serve_connection(connection);
}

static const struct batch_host batch_host = {.answer = answer, .resume = resume};

static struct reply_format *format_at(struct conn_buffers *buffers, uint32_t index) {
    if (UNLIKELY(index == buffers->format_capacity)) {
        buffers->format_capacity = MAX_OF(2 * buffers->format_capacity, 32);
        buffers->formats =
            must_realloc(buffers->formats, buffers->format_capacity, sizeof *buffers->formats);
    }
    return &buffers->formats[index];
}

/* Adds requests to the batch until the input or the batch ends. A command ends it because what
 * follows may depend on it, and a flush because it is a great deal of work. Returns how large the
 * request that is still arriving will be, if that is known. */
NOINLINE FLATTEN static size_t parse_batch(struct connection *connection) {
    struct conn_buffers *buffers = connection->buffers;
    struct batch *batch = buffers->batch;
    struct input input = {.at = buffers->input + buffers->input_start,
                          .end = buffers->input + buffers->input_end,
                          .wall_s = time(NULL)};
    connection->parser.max_value_bytes =
        dataplane_worker_max_value_bytes(request_loop_of(connection)->data_worker);
    uint32_t count = 0;
    bool flushes = false;
    for (struct request *request; input.at < input.end && (request = batch_next(batch));) {
        struct reply_format *format = format_at(buffers, count);
        if (!protocol_parse(&connection->parser, &input, request, format)) break;
        count++;
        batch_add(batch, request);
        if (LIKELY(!format->command && request->op != OP_FLUSH &&
                   !(format->traits & FORMAT_CLOSES)))
            continue;
        flushes = request->op == OP_FLUSH;
        if (flushes)
            command_log_flush(&request_loop_of(connection)->commands, connection, request->ttl_s);
        connection->ending = format->traits & FORMAT_CLOSES;
        break;
    }
    buffers->format_count = count;
    buffers->batch_writes = flushes || batch_has_writes(batch);
    size_t parsed_bytes = (size_t)(input.at - buffers->input) - buffers->input_start;
    buffers->input_start += parsed_bytes;
    if (count) connection->large_bytes = parsed_bytes > INPUT_BYTES ? (uint32_t)parsed_bytes : 0;
    return input.wanted_bytes;
}

/* Counts the last batch's latency, if it has ended since the last call. */
static void time_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    if (!buffers->batch_is_untimed) return;
    buffers->batch_is_untimed = false;
    uint64_t took_ns = now_ns - buffers->batch_started_ns;
    count_batch(&connection->table->stats, buffers->batch_writes, took_ns);
    dataplane_worker_note_batch(request_loop_of(connection)->data_worker, took_ns);
}

static void retry(struct memory_waiter *waiter) {
    serve_connection(connection_of_waiter(waiter));
}

/* False if the request has waited too long for a buffer of this size. */
NOINLINE static bool grow_input(struct connection *connection, size_t capacity, uint64_t now_ms) {
    struct request_loop *loop = request_loop_of(connection);
    struct conn_buffers *buffers = connection->buffers;
    if (memory_queue_ask(&loop->memory, &connection->waiter, WAIT_REQUEST, capacity, retry)) {
        conn_buffers_grow(buffers, capacity);
        return true;
    }
    uint64_t timeout_ms = loop->context->options->request_timeout_ms;
    if (!buffers->is_kept || now_ms < buffers->progress_ms + timeout_ms) return true;
    memory_queue_leave(&loop->memory, &connection->waiter);
    return false;
}

/* Makes room for the rest of a request, or waits for memory. False if it has waited too long. */
static bool make_room(struct connection *connection, size_t wanted_bytes, uint64_t now_ms) {
    size_t capacity = conn_buffers_make_room(connection->buffers, wanted_bytes);
    return !capacity || grow_input(connection, capacity, now_ms);
}

bool serve_start_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    if (connection->ending) return false;
    if (!conn_buffers_has_input(buffers) && LIKELY(buffers->input == buffers->room)) {
        /* A short cut for how nearly every turn ends: all is parsed, and nothing needs moving. */
        connection->ending = connection->input_ended;
        buffers->input_start = buffers->input_end = buffers->wanted_bytes = 0;
        return false;
    }
    for (;;) {
        size_t wanted_bytes = 0;
        if (conn_buffers_has_input(buffers)) {
            if (!buffers->batch)
                buffers->batch = dataplane_worker_open_batch(
                    request_loop_of(connection)->data_worker, &batch_host, connection);
            wanted_bytes = parse_batch(connection);
            if (buffers->format_count) break;
        }
        connection->ending = connection->input_ended;
        buffers->wanted_bytes = wanted_bytes;
        if (connection->ending || make_room(connection, wanted_bytes, now_ns / NS_PER_MS))
            return false;
        connection->parser.no_room = true;
    }
    buffers->wanted_bytes = 0;
    conn_buffers_move_to(buffers, PHASE_RUNNING);
    buffers->batch_started_ns = now_ns;
    buffers->progress_ms = now_ns / NS_PER_MS;
    return true;
}

static void end_asking(void *context) {
    struct connection *connection = context;
    conn_buffers_move_to(connection->buffers, PHASE_IDLE);
    serve_connection(connection);
}

COLD static void run_command(struct connection *connection, const struct reply_format *format) {
    struct request_loop *loop = request_loop_of(connection);
    enum command_outcome outcome = command_run(&loop->commands, connection, format);
    if (outcome == COMMAND_DUMPS) conn_buffers_move_to(connection->buffers, PHASE_DUMPING);
    if (outcome != COMMAND_ASKS) return;
    conn_buffers_move_to(connection->buffers, PHASE_ASKING);
    stats_command_ask_cluster(loop->context, loop->thread, format,
                              &connection->buffers->output.bytes, end_asking, connection);
}

static void resume_dump(struct load *load) {
    struct connection *connection = load->waiter;
    conn_buffers_move_to(connection->buffers, PHASE_DUMPING);
    serve_connection(connection);
}

COLD static void continue_dump(struct connection *connection, uint64_t now_ms) {
    struct conn_buffers *buffers = connection->buffers;
    const struct request_loop *loop = request_loop_of(connection);
    if (connection->gone) buffers->dump.keys_left = 0;
    if (dump_step(&buffers->dump, loop->context->store, now_ms, &buffers->output.bytes))
        conn_buffers_move_to(buffers, PHASE_IDLE);
    struct load *load = buffers->dump.scan.load;
    if (!load || worker_load(loop->thread, load)) return;
    load->waiter = connection;
    load->on_ready = resume_dump;
    conn_buffers_move_to(buffers, PHASE_ASKING);
}

static void run_batch(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    enum batch_state state = batch_run(buffers->batch, now_ns / NS_PER_MS);
    if (state == BATCH_WAITING) conn_buffers_move_to(buffers, PHASE_WAITING);
    if (UNLIKELY(state == BATCH_STARVED))
        memory_queue_wait(&request_loop_of(connection)->memory, &connection->waiter, WAIT_RESULT,
                          retry);
    if (state != BATCH_DONE) return;
    conn_buffers_move_to(buffers, PHASE_IDLE);
    buffers->batch_is_untimed = true;
    /* The next client to need a batch then finds this one in the processor's cache. */
    if (!conn_buffers_has_input(buffers)) conn_buffers_close_batch(buffers);
    const struct reply_format *last = &buffers->formats[buffers->format_count - 1];
    if (UNLIKELY(last->command) && !connection->gone) run_command(connection, last);
}

/* A connection that gives way again goes in at the head, behind this walk. */
static void on_busy_turn(uv_idle_t *idle) {
    struct request_loop *loop = CONTAINER_OF(idle, struct request_loop, busy_turn);
    uv_idle_stop(idle);
    for (struct connection *connection = LIST_FIRST(&loop->busy), *next; connection;
         connection = next) {
        next = LIST_NEXT(connection, busy_links);
        LIST_REMOVE(connection, busy_links);
        connection->gives_way = false;
        serve_connection(connection);
    }
}

NOINLINE static void give_way(struct connection *connection) {
    if (connection->gives_way) return;
    struct request_loop *loop = request_loop_of(connection);
    connection->gives_way = true;
    LIST_INSERT_HEAD(&loop->busy, connection, busy_links);
    uv_idle_start(&loop->busy_turn, on_busy_turn);
    count_stat(&loop->table.stats, STAT_CONN_YIELDS);
}

void serve_work(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    for (int step = 0; step < STEPS_PER_TURN; step++) {
        if (conn_buffers_waits(buffers) || UNLIKELY(connection->waiter.awaits)) return;
        if (UNLIKELY(buffers->batch_is_untimed && conn_buffers_has_input(buffers))) {
            now_ns = clock_now_ns();
            time_batch(connection, now_ns);
        }
        if (UNLIKELY(output_is_full(connection))) {
            connection_flush(connection);
            if (output_is_full(connection)) return;
        }
        if (UNLIKELY(buffers->phase == PHASE_DUMPING)) {
            continue_dump(connection, now_ns / NS_PER_MS);
            break;
        }
        if (buffers->phase == PHASE_IDLE && !serve_start_batch(connection, now_ns)) return;
        run_batch(connection, now_ns);
    }
    give_way(connection);
}

/* Keeps the buffers, or hands them back and perhaps ends the connection. */
static void keep_or_return_buffers(struct connection *connection, uint64_t now_ms) {
    struct conn_buffers *buffers = connection->buffers;
    bool has_input = conn_buffers_has_input(buffers) && !connection->ending;
    bool keeps =
        buffers->phase != PHASE_IDLE || has_input || connection->blocked || connection->gives_way;
    conn_expect(&connection->conn, has_input ? conn_buffers_count_missing(buffers) : 0);
    if (keeps) {
        if (!buffers->is_kept || buffers->moved_bytes >= PROGRESS_BYTES) {
            buffers->moved_bytes = 0;
            buffers->progress_ms = now_ms;
        }
        stall_watch_add(&request_loop_of(connection)->stalls, buffers);
    } else {
        connection->buffers = NULL;
        connection->has_finished = true;
        buffer_pool_return(&request_loop_of(connection)->pool, buffers);
        if (connection->ending || connection->table->drain_until_ms) connection_drop(connection);
    }
    bool has_room = !keeps || buffers->input_end < buffers->input_capacity;
    if (has_room && !connection->gone && !connection->input_ended && !connection->waiter.awaits)
        conn_pause(&connection->conn, false);
}

/* Replies that come before a wait are held back, so that the batch costs one write. */
void serve_reply(struct connection *connection, uint64_t now_ns) {
    struct conn_buffers *buffers = connection->buffers;
    time_batch(connection, now_ns);
    if (buffers->phase != PHASE_WAITING || batch_is_slow(buffers->batch) ||
        outbox_size(&buffers->output) > SMALL_BYTES)
        connection_flush(connection);
    atomic_store_explicit(&connection->active_ms, now_ns / NS_PER_MS, memory_order_relaxed);
    keep_or_return_buffers(connection, now_ns / NS_PER_MS);
}

NOINLINE void serve_now(struct connection *connection) {
    if (connection->coalesced) return;
    uint64_t now_ns = clock_now_ns();
    serve_work(connection, now_ns);
    serve_reply(connection, connection->buffers->batch_is_untimed ? clock_now_ns() : now_ns);
}

void serve_free_if_finished(struct connection *connection) {
    if (connection->buffers || !connection->released) return;
    memory_queue_leave(&request_loop_of(connection)->memory, &connection->waiter);
    connection_free(connection);
}

void serve_connection(struct connection *connection) {
    if (connection->buffers) serve_now(connection);
    serve_free_if_finished(connection);
}

void request_loop_start(struct request_loop *loop, struct client_context *context,
                        struct worker *thread) {
    struct budget_share *share = dataplane_worker_budget_share(thread->data_worker);
    *loop = (struct request_loop){.table.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .context = context,
                                  .thread = thread,
                                  .data_worker = thread->data_worker,
                                  .pool = {.budget = share->budget, .share = share},
                                  .commands = {.context = context, .thread = thread}};
    memory_queue_start(&loop->memory, &thread->loop, share, &context->starved_workers);
    heap_trimmer_start(&loop->trimmer, thread, &loop->pool, &context->trimmed_ms);
    stall_watch_start(
        &loop->stalls, &thread->loop,
        &(struct stall_watch_config){&loop->table, &loop->memory, &loop->trimmer, context->logger});
    uv_idle_init(&thread->loop, &loop->busy_turn);
}

void request_loop_stop(struct request_loop *loop) {
    CHECK(!loop->table.live_count);
    uv_close((uv_handle_t *)&loop->busy_turn, NULL);
    stall_watch_stop(&loop->stalls);
    heap_trimmer_stop(&loop->trimmer);
    memory_queue_stop(&loop->memory);
    buffer_pool_free_spares(&loop->pool);
}
