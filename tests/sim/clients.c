#include "tests/sim/clients.h"

#include "base/hash.h"
#include "tests/sim/history.h"

#include <inttypes.h>

/* The timeout on the slowest clock, and a little for timers. */
#define LONGEST_WAIT_NS (MS(REQUEST_TIMEOUT_MS) * 1000 / (1000 - CLOCK_DRIFT_PERMILLE) + MS(250))

struct clients {
    struct world *world;
    struct buffer calls; /* by id, from 1 */
    struct batch *waiting;
    struct client_stats stats;
};

uint64_t value_digest(struct value value) {
    if (!value.blob) return hash_bytes(value.size ? value.data : "", value.size, 0) | 1;
    char *bytes = must_realloc(NULL, value.size, 1);
    value_copy(value, bytes);
    uint64_t digest = hash_bytes(bytes, value.size, 0) | 1;
    free(bytes);
    return digest;
}

struct call_text call_describe(const struct call *call) {
    static const char *const ops[] = {"nothing", "get",     "inspect", "set",  "add",  "replace",
                                      "append",  "prepend", "delete",  "incr", "decr", "flush"};
    const struct request *request = &call->request;
    const struct worker *worker = call->batch->worker;
    struct call_text text;
    (void)snprintf(
        text.text, sizeof text.text, "#%u %s k%u (v%u, options %#x, ttl %d, %u bytes) via n%u.%u",
        request->flags, ops[request->op], call->key, request->key.vnode, request->options,
        request->ttl_s, request->value_size, worker->thread.process->node->index, worker->index);
    return text;
}

static struct world *world_of(const struct batch *batch) {
    return batch->worker->thread.process->world;
}

static void finish(struct batch *batch) {
    batch->done = true;
    for (uint32_t i = 0; i < batch->count; i++) {
        free((void *)batch->calls[i].request.value);
        batch->calls[i].request.value = NULL;
    }
    struct batch **at = &world_of(batch)->clients->waiting;
    while (*at != batch) at = &(*at)->next;
    *at = batch->next;
}

static void count_answer(struct client_stats *stats, const struct call *call) {
    if (request_is_read(&call->request)) {
        stats->hits += call->result.status == STATUS_OK;
        stats->misses += call->result.status != STATUS_OK;
        stats->longest_read_ns = MAX_OF(stats->longest_read_ns, call->waited_ns);
    } else {
        stats->writes++;
        stats->failed_writes += call->result.status == STATUS_UNAVAILABLE;
        stats->longest_write_ns = MAX_OF(stats->longest_write_ns, call->waited_ns);
    }
}

static void trace_answer(struct world *world, const struct call *call) {
    static const char *const statuses[] = {"ok",        "miss",        "not stored",
                                           "exists",    "non-numeric", "too large",
                                           "no memory", "UNAVAILABLE", "NEEDS WRITE"};
    const struct result *result = &call->result;
    TRACE(world, "answer %s: %s, value #%u, token %" PRIu64 ", ttl %d, marks %#x",
          call_describe(call).text, statuses[result->status], result->flags, result->token,
          result->ttl_s, result->marks);
}

static bool take_answer(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)request;
    struct batch *batch = context;
    struct world *world = world_of(batch);
    CHECK(result->status < STATUS_COUNT);
    if (index != batch->answered || index >= batch->count || batch->paused) {
        world_fail(world, "out of order: answer %u of the batch that begins with %s", index,
                   call_describe(batch->calls).text);
        return true;
    }
    struct call *call = &batch->calls[batch->answered++];
    call->answered_ns = world_stamp(world);
    call->started_ns = batch->started_ns;
    call->waited_ns = world->now_ns - batch->progress_ns;
    batch->progress_ns = world->now_ns;
    call->result = *result;
    call->result.value = (struct value){.size = result->value.size};
    if (result->marks & RESULT_BYTES) call->digest = value_digest(result->value);
    world->fingerprint += result->token + result->status;
    trace_answer(world, call);
    if (batch->worker->thread.process->node->trusted) count_answer(&world->clients->stats, call);
    history_judge_answer(world->history, call);
    batch->paused = world_chance(world, batch->pause_percent);
    return !batch->paused;
}

static void run_batch(void *subject);

static void end_pause(void *subject) {
    struct batch *batch = subject;
    if (!thread_enter(&batch->worker->thread, end_pause, batch)) return;
    batch->paused = false;
    batch->progress_ns = world_of(batch)->now_ns;
    batch->started_ns = NEVER;
    run_batch(batch);
}

static void run_session(struct batch *batch) {
    struct world *world = world_of(batch);
    batch->started_ns = MIN_OF(batch->started_ns, world->now_ns);
    enum session_state state =
        session_run(batch->session, process_now_ms(batch->worker->thread.process));
    if (state == SESSION_PAUSED) {
        uint64_t most_ns = world_chance(world, 3) ? SECONDS(4) : MS(20);
        uint64_t pause_ns = batch->pause_ns ? batch->pause_ns : world_between(world, 0, most_ns);
        world_post(world, world->now_ns + pause_ns, end_pause, batch);
    } else if (state == SESSION_STARVED) {
        world_post(world, world->now_ns + MS(2), run_batch, batch);
    } else if (state == SESSION_DONE) {
        if (batch->answered != batch->count)
            world_fail(world, "no answer: %s", call_describe(&batch->calls[batch->answered]).text);
        session_close(batch->session);
        lane_note_batch(batch->worker->lane, world->now_ns - batch->sent_ns);
        finish(batch);
    }
}

static void run_batch(void *subject) {
    struct batch *batch = subject;
    struct thread *thread = &batch->worker->thread;
    if (batch->done || batch->paused || !thread_enter(thread, run_batch, batch)) return;
    run_session(batch);
    thread_wake(thread);
}

static void resume(void *context) {
    struct batch *batch = context;
    struct world *world = world_of(batch);
    if (world_chance(world, 80) && !batch->paused)
        run_session(batch);
    else
        world_post(world, world->now_ns + US(world_below(world, 200)), run_batch, batch);
}

static const struct session_host session_host = {take_answer, resume};

static void start_batch(void *subject) {
    struct batch *batch = subject;
    if (!thread_enter(&batch->worker->thread, start_batch, batch)) return;
    batch->started_ns = NEVER;
    batch->session = session_open(batch->worker->lane, &session_host, batch);
    for (uint32_t i = 0; i < batch->count; i++) {
        struct request *request = session_next(batch->session);
        CHECK(request);
        *request = batch->calls[i].request;
        session_add(batch->session, request);
    }
    run_batch(batch);
}

struct batch *batch_open(struct node *node, uint32_t capacity) {
    struct world *world = node->world;
    struct batch *batch = world_alloc(world, 1, sizeof *batch);
    batch->worker = &node->process->workers[world_below(world, node->process->worker_count)];
    batch->calls = world_alloc(world, capacity, sizeof *batch->calls);
    batch->capacity = capacity;
    return batch;
}

/* Bytes that no other call's value has, and that show if they are moved. */
static void fill_value(char *value, size_t size, uint32_t id) {
    uint64_t word = ((uint64_t)id << 32) | 'v';
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word, word += 0x100)
        memcpy(value + at, &word, sizeof word);
    memcpy(value + at, &word, size - at);
}

struct call *batch_add(struct batch *batch, uint32_t key, struct request request) {
    struct world *world = world_of(batch);
    CHECK(batch->count < batch->capacity);
    struct call *call = &batch->calls[batch->count++];
    buffer_append(&world->clients->calls, (const void *)&call, sizeof(struct call *));
    request.flags = (uint32_t)LIST_COUNT(struct call *, &world->clients->calls);
    if (request.op != OP_FLUSH && request.op != OP_NONE)
        request.key = history_key(world->history, key);
    if (request.value_size) {
        char *value = must_realloc(NULL, request.value_size, 1);
        if (request.value)
            memcpy(value, request.value, request.value_size);
        else
            fill_value(value, request.value_size, request.flags);
        request.value = value;
    }
    *call = (struct call){.request = request, .batch = batch, .key = key, .answered_ns = NEVER};
    return call;
}

void batch_send(struct batch *batch) {
    struct world *world = world_of(batch);
    batch->next = world->clients->waiting;
    world->clients->waiting = batch;
    batch->sent_ns = batch->progress_ns = world_stamp(world);
    for (uint32_t i = 0; i < batch->count; i++) {
        struct call *call = &batch->calls[i];
        TRACE(world, "%s %s", i ? "  and" : "send ", call_describe(call).text);
        if (call->request.op == OP_FLUSH) history_note_flush(world->history, call);
    }
    world_post(world, world->now_ns, start_batch, batch);
}

void batch_await(struct batch *batch) {
    while (!batch->done && world_step(world_of(batch))) continue;
}

static void watch_waits(void *subject) {
    struct clients *clients = subject;
    struct world *world = clients->world;
    for (const struct batch *batch = clients->waiting; batch; batch = batch->next) {
        const struct process *process = batch->worker->thread.process;
        uint64_t since_ns = batch->progress_ns;
        for (uint32_t i = 0; i < process->worker_count; i++)
            since_ns = MAX_OF(since_ns, process->workers[i].thread.wedged_until_ns);
        if (!batch->paused && since_ns + LONGEST_WAIT_NS < world->now_ns)
            world_fail(
                world, "unbounded wait: %s",
                call_describe(&batch->calls[MIN_OF(batch->answered, batch->count - 1)]).text);
    }
    world_post(world, world->now_ns + MS(100), watch_waits, clients);
}

struct clients *clients_create(struct world *world) {
    struct clients *clients = world_alloc(world, 1, sizeof *clients);
    clients->world = world;
    watch_waits(clients);
    return clients;
}

void clients_destroy(struct clients *clients) {
    buffer_free(&clients->calls);
}

void clients_abandon(struct process *process) {
    for (struct batch *batch = process->world->clients->waiting; batch; batch = batch->next)
        if (batch->worker->thread.process == process) finish(batch);
}

uint64_t clients_waiting_since(const struct clients *clients) {
    uint64_t since_ns = NEVER;
    for (const struct batch *batch = clients->waiting; batch; batch = batch->next)
        since_ns = batch->sent_ns;
    return since_ns;
}

uint32_t clients_count_waiting(const struct clients *clients, const struct node *node) {
    uint32_t count = 0;
    for (const struct batch *batch = clients->waiting; batch; batch = batch->next)
        count += batch->worker->thread.process->node == node;
    return count;
}

struct client_stats clients_take_stats(struct clients *clients) {
    struct client_stats stats = clients->stats;
    clients->stats = (struct client_stats){0};
    return stats;
}

struct call *clients_find(const struct clients *clients, uint32_t id) {
    if (!id || id > LIST_COUNT(struct call *, &clients->calls)) return NULL;
    return LIST_ITEMS(struct call *, &clients->calls)[id - 1];
}
