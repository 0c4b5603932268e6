#include "node/transfer/bulk_write.h"

#include "node/items/item_format.h"

/* A batch holds up the worker's clients for as long as one client's pipeline might. */
enum { BATCH_ITEMS = 512 };

static enum item_fate judge(const struct request *request, enum status status) {
    switch (status) {
    case STATUS_OK:
        return FATE_DONE;
    case STATUS_NOT_STORED:
        return FATE_PRESENT;
    case STATUS_EXISTS:
        return FATE_CHANGED;
    case STATUS_MISS:
        return request->op == OP_DELETE ? FATE_ABSENT : FATE_NOTES_LOST;
    case STATUS_TOO_LARGE:
        return FATE_TOO_LARGE;
    case STATUS_NO_MEMORY:
        return FATE_NO_ROOM;
    default:
        return FATE_UNKNOWN;
    }
}

static bool take_answer(void *context, uint32_t index, const struct request *request,
                        const struct result *result) {
    (void)index;
    struct bulk_write *write = context;
    write->fates[judge(request, (enum status)result->status)]++;
    return true;
}

/* A request's lifetime is in whole seconds, and is rounded down. */
static void add_item(struct bulk_write *write, struct request *request, struct record *item,
                     uint64_t elapsed_ms) {
    enum transfer_kind kind = write->request->kind;
    if (kind == TRANSFER_DELETE) {
        *request = (struct request){.key = item->key, .op = OP_DELETE};
        batch_add(write->batch, request);
    } else if (!item_age(item, elapsed_ms) || (item->ttl_ms && item->ttl_ms < 1000)) {
        write->fates[FATE_EXPIRED]++;
    } else if (item->value.size > dataplane_worker_max_value_bytes(write->worker->data_worker)) {
        write->fates[FATE_TOO_LARGE]++;
    } else {
        *request = (struct request){.key = item->key,
                                    .value = item->value.data,
                                    .value_size = item->value.size,
                                    .flags = item->flags,
                                    .op = OP_ADD,
                                    .options = kind == TRANSFER_IMPORT ? REQUEST_IMPORT : 0,
                                    .ttl_s = (int32_t)MIN_OF(item->ttl_ms / 1000, INT32_MAX)};
        batch_add(write->batch, request);
    }
}

static void fill_batch(struct bulk_write *write) {
    uint64_t elapsed_ms = write->request->elapsed_ms + (clock_now_ms() - write->started_ms);
    struct record item;
    for (int i = 0; i < BATCH_ITEMS; i++) {
        struct request *request = batch_next(write->batch);
        if (!request || !item_read(&write->items, &item)) break;
        add_item(write, request, &item, elapsed_ms);
    }
    batch_waive_last_write(write->batch);
}

/* After one write has timed out, the tool sends them all again. */
static void go_on(struct worker_task *task, struct worker *worker) {
    (void)worker;
    struct bulk_write *write = CONTAINER_OF(task, struct bulk_write, resume);
    while (batch_run(write->batch, clock_now_ms()) == BATCH_DONE) {
        if (!wire_left(&write->items) || write->fates[FATE_UNKNOWN]) {
            batch_close(write->batch);
            write->done(write);
            return;
        }
        fill_batch(write);
    }
}

static void resume(void *context) {
    struct bulk_write *write = context;
    worker_defer(write->worker, &write->resume);
}

void bulk_write_start(struct bulk_write *write) {
    static const struct batch_host host = {take_answer, resume};
    write->started_ms = clock_now_ms();
    write->resume.run = go_on;
    write->batch = dataplane_worker_open_batch(write->worker->data_worker, &host, write);
    if (write->request->kind == TRANSFER_IMPORT_STEP) {
        struct request *request = batch_next(write->batch);
        *request = (struct request){
            .op = OP_FLUSH, .options = REQUEST_IMPORT, .flags = write->request->step};
        batch_add(write->batch, request);
    } else {
        fill_batch(write);
    }
    go_on(&write->resume, write->worker);
}
