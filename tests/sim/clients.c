#include "tests/sim/clients.h"

#include "base/hash.h"
#include "tests/sim/history.h"

#include <inttypes.h>

/* The timeout on the slowest clock, and a little for timers. */
#define LONGEST_WAIT_NS (MS(REQUEST_TIMEOUT_MS) * 1000 / (1000 - CLOCK_DRIFT_PERMILLE) + MS(250))

struct clients {
    struct world *world;
    struct buffer calls; /* by id, from 1 */
    struct pipeline *waiting;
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
    const struct worker *worker = call->pipeline->worker;
    struct call_text text;
    (void)snprintf(
        text.text, sizeof text.text, "#%u %s k%u (v%u, options %#x, ttl %d, %u bytes) via n%u.%u",
        request->flags, ops[request->op], call->key, request->key.vnode, request->options,
        request->ttl_s, request->value_size, worker->thread.process->node->index, worker->index);
    return text;
}

static struct world *world_of(const struct pipeline *pipeline) {
    return pipeline->worker->thread.process->world;
}

static void finish(struct pipeline *pipeline) {
    pipeline->done = true;
    for (uint32_t i = 0; i < pipeline->count; i++) {
        free((void *)pipeline->calls[i].request.value);
        pipeline->calls[i].request.value = NULL;
    }
    struct pipeline **at = &world_of(pipeline)->clients->waiting;
    while (*at != pipeline) at = &(*at)->next;
    *at = pipeline->next;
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
    struct pipeline *pipeline = context;
    struct world *world = world_of(pipeline);
    CHECK(result->status < STATUS_COUNT);
    if (index != pipeline->answered || index >= pipeline->count || pipeline->paused) {
        world_fail(world, "out of order: answer %u of the batch that begins with %s", index,
                   call_describe(pipeline->calls).text);
        return true;
    }
    struct call *call = &pipeline->calls[pipeline->answered++];
    call->answered_ns = world_stamp(world);
    call->started_ns = pipeline->started_ns;
    call->waited_ns = world->now_ns - pipeline->progress_ns;
    pipeline->progress_ns = world->now_ns;
    call->result = *result;
    call->result.value = (struct value){.size = result->value.size};
    if (result->marks & RESULT_BYTES) call->digest = value_digest(result->value);
    world->fingerprint += result->token + result->status;
    trace_answer(world, call);
    if (pipeline->worker->thread.process->node->trusted) count_answer(&world->clients->stats, call);
    history_judge_answer(world->history, call);
    pipeline->paused = world_chance(world, pipeline->pause_percent);
    return !pipeline->paused;
}

static void run_pipeline(void *subject);

static void end_pause(void *subject) {
    struct pipeline *pipeline = subject;
    if (!thread_enter(&pipeline->worker->thread, end_pause, pipeline)) return;
    pipeline->paused = false;
    pipeline->progress_ns = world_of(pipeline)->now_ns;
    pipeline->started_ns = NEVER;
    run_pipeline(pipeline);
}

static void run_batch(struct pipeline *pipeline) {
    struct world *world = world_of(pipeline);
    pipeline->started_ns = MIN_OF(pipeline->started_ns, world->now_ns);
    enum batch_state state =
        batch_run(pipeline->batch, process_now_ms(pipeline->worker->thread.process));
    if (state == BATCH_PAUSED) {
        uint64_t most_ns = world_chance(world, 3) ? SECONDS(4) : MS(20);
        uint64_t pause_ns =
            pipeline->pause_ns ? pipeline->pause_ns : world_between(world, 0, most_ns);
        world_post(world, world->now_ns + pause_ns, end_pause, pipeline);
    } else if (state == BATCH_STARVED) {
        world_post(world, world->now_ns + MS(2), run_pipeline, pipeline);
    } else if (state == BATCH_DONE) {
        if (pipeline->answered != pipeline->count)
            world_fail(world, "no answer: %s",
                       call_describe(&pipeline->calls[pipeline->answered]).text);
        batch_close(pipeline->batch);
        dataplane_worker_note_batch(pipeline->worker->data_worker,
                                    world->now_ns - pipeline->sent_ns);
        finish(pipeline);
    }
}

static void run_pipeline(void *subject) {
    struct pipeline *pipeline = subject;
    struct thread *thread = &pipeline->worker->thread;
    if (pipeline->done || pipeline->paused || !thread_enter(thread, run_pipeline, pipeline)) return;
    run_batch(pipeline);
    thread_wake(thread);
}

static void resume(void *context) {
    struct pipeline *pipeline = context;
    struct world *world = world_of(pipeline);
    if (world_chance(world, 80) && !pipeline->paused)
        run_batch(pipeline);
    else
        world_post(world, world->now_ns + US(world_below(world, 200)), run_pipeline, pipeline);
}

static const struct batch_host batch_host = {take_answer, resume};

static void start_pipeline(void *subject) {
    struct pipeline *pipeline = subject;
    if (!thread_enter(&pipeline->worker->thread, start_pipeline, pipeline)) return;
    pipeline->started_ns = NEVER;
    pipeline->batch =
        dataplane_worker_open_batch(pipeline->worker->data_worker, &batch_host, pipeline);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        struct request *request = batch_next(pipeline->batch);
        CHECK(request);
        *request = pipeline->calls[i].request;
        batch_add(pipeline->batch, request);
    }
    run_pipeline(pipeline);
}

struct pipeline *pipeline_open(struct node *node, uint32_t capacity) {
    struct world *world = node->world;
    struct pipeline *pipeline = world_alloc(world, 1, sizeof *pipeline);
    pipeline->worker = &node->process->workers[world_below(world, node->process->worker_count)];
    pipeline->calls = world_alloc(world, capacity, sizeof *pipeline->calls);
    pipeline->capacity = capacity;
    return pipeline;
}

/* Bytes that no other call's value has, and that show if they are moved. */
static void fill_value(char *value, size_t size, uint32_t id) {
    uint64_t word = ((uint64_t)id << 32) | 'v';
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word, word += 0x100)
        memcpy(value + at, &word, sizeof word);
    memcpy(value + at, &word, size - at);
}

struct call *pipeline_add(struct pipeline *pipeline, uint32_t key, struct request request) {
    struct world *world = world_of(pipeline);
    CHECK(pipeline->count < pipeline->capacity);
    struct call *call = &pipeline->calls[pipeline->count++];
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
    *call =
        (struct call){.request = request, .pipeline = pipeline, .key = key, .answered_ns = NEVER};
    return call;
}

void pipeline_send(struct pipeline *pipeline) {
    struct world *world = world_of(pipeline);
    pipeline->next = world->clients->waiting;
    world->clients->waiting = pipeline;
    pipeline->sent_ns = pipeline->progress_ns = world_stamp(world);
    for (uint32_t i = 0; i < pipeline->count; i++) {
        struct call *call = &pipeline->calls[i];
        TRACE(world, "%s %s", i ? "  and" : "send ", call_describe(call).text);
        if (call->request.op == OP_FLUSH) history_note_flush(world->history, call);
    }
    world_post(world, world->now_ns, start_pipeline, pipeline);
}

void pipeline_await(struct pipeline *pipeline) {
    while (!pipeline->done && world_step(world_of(pipeline))) continue;
}

static void watch_waits(void *subject) {
    struct clients *clients = subject;
    struct world *world = clients->world;
    for (const struct pipeline *pipeline = clients->waiting; pipeline; pipeline = pipeline->next) {
        const struct process *process = pipeline->worker->thread.process;
        uint64_t since_ns = pipeline->progress_ns;
        for (uint32_t i = 0; i < process->worker_count; i++)
            since_ns = MAX_OF(since_ns, process->workers[i].thread.wedged_until_ns);
        if (!pipeline->paused && since_ns + LONGEST_WAIT_NS < world->now_ns)
            world_fail(
                world, "unbounded wait: %s",
                call_describe(&pipeline->calls[MIN_OF(pipeline->answered, pipeline->count - 1)])
                    .text);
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
    for (struct pipeline *pipeline = process->world->clients->waiting; pipeline;
         pipeline = pipeline->next)
        if (pipeline->worker->thread.process == process) finish(pipeline);
}

uint64_t clients_waiting_since(const struct clients *clients) {
    uint64_t since_ns = NEVER;
    for (const struct pipeline *pipeline = clients->waiting; pipeline; pipeline = pipeline->next)
        since_ns = pipeline->sent_ns;
    return since_ns;
}

uint32_t clients_count_waiting(const struct clients *clients, const struct node *node) {
    uint32_t count = 0;
    for (const struct pipeline *pipeline = clients->waiting; pipeline; pipeline = pipeline->next)
        count += pipeline->worker->thread.process->node == node;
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
