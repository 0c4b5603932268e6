#include "node/transfer/transfer_service.h"

#include "node/items/item_format.h"
#include "node/transfer/bulk_write.h"
#include "node/transfer/copy_map.h"
#include "node/transfer/parcels.h"
#include "node/transfer/samples.h"

#include <stdlib.h>
#include <sys/queue.h>

/* A page ends at either limit, which takes about as long as a client's large batch. */
enum { PAGE_BYTES = 128 << 10, PAGE_SCANS = 128, MOST_CALLS = 16 * CALLS_PER_TOOL };

struct transfer_service {
    struct cluster *cluster;
    struct worker *worker;
    bool may_list;
    atomic_uint call_count;
    struct parcels parcels;
    LIST_HEAD(, transfer_call) waiting; /* for the cluster, or for the disk */
    struct worker_task stop;
};

struct transfer_call {
    struct transfer_service *service;
    struct cluster_call *call;
    struct worker_task task;
    struct buffer message;
    struct transfer_request request; /* points into `message` */
    struct buffer items;             /* going either way */
    struct bulk_write write;
    struct scan scan;
    uint32_t scan_steps;
    LIST_ENTRY(transfer_call) entry;
};

static void answer(struct cluster_call *call, const struct transfer_reply *reply) {
    struct buffer bytes = {0};
    transfer_reply_put(&bytes, reply);
    cluster_answer(call, buffer_data(&bytes), buffer_size(&bytes));
    buffer_free(&bytes);
}

static void finish(struct transfer_call *call, const struct transfer_reply *reply) {
    call->service->call_count--;
    answer(call->call, reply);
    load_drop(call->scan.load);
    buffer_free(&call->message);
    buffer_free(&call->items);
    free(call);
}

static void finish_with(struct transfer_call *call, enum transfer_verdict verdict) {
    finish(call, &(struct transfer_reply){.verdict = verdict});
}

static void swap_buffers(struct buffer *a, struct buffer *b) {
    struct buffer old = *a;
    *a = *b;
    *b = old;
}

static struct transfer_reply piece_of(const struct buffer *bytes, size_t offset) {
    size_t size = MIN_OF(buffer_size(bytes) - offset, (size_t)DOWNLOAD_PIECE_BYTES);
    return (struct transfer_reply){
        .bytes = {.data = size ? buffer_data(bytes) + offset : NULL, .size = (uint32_t)size},
        .total_bytes = (uint32_t)buffer_size(bytes)};
}

/* Answers with the call's `items`, or with their first piece. */
static void finish_with_items(struct transfer_call *call, uint64_t cursor) {
    struct transfer_reply reply = piece_of(&call->items, 0);
    reply.cursor = cursor;
    if (reply.bytes.size < reply.total_bytes) {
        struct buffer *parcel = parcels_open(&call->service->parcels, call->request.parcel_id);
        if (parcel)
            swap_buffers(parcel, &call->items);
        else
            reply = (struct transfer_reply){.verdict = TRANSFER_AGAIN};
    }
    finish(call, &reply);
}

static void serve_fetch(struct transfer_call *call) {
    const struct transfer_request *request = &call->request;
    struct buffer *parcel = parcels_find(&call->service->parcels, request->parcel_id);
    if (!parcel || request->offset >= buffer_size(parcel)) {
        finish_with(call, TRANSFER_AGAIN);
        return;
    }
    struct transfer_reply reply = piece_of(parcel, request->offset);
    if (request->offset + reply.bytes.size == reply.total_bytes) swap_buffers(parcel, &call->items);
    finish(call, &reply);
}

static void serve_map(struct transfer_call *call) {
    struct ring *ring = cluster_read_ring(call->service->cluster);
    if (ring) copy_map_put(&call->items, ring);
    ring_drop(ring);
    if (ring)
        finish_with_items(call, 0);
    else
        finish_with(call, TRANSFER_AGAIN);
}

static void add_to_page(void *context, const struct record *item) {
    struct transfer_call *call = context;
    struct value prefix = call->request.prefix;
    if (prefix.size > item->key.size ||
        (prefix.size && memcmp(item->key.data, prefix.data, prefix.size) != 0))
        return;
    if (call->request.keys_only && store_record_is_visible(item))
        item_put(&call->items, &(struct record){.key = item->key});
    else if (store_record_is_plain(item))
        item_put(&call->items, item);
}

static bool has_wanted_copy(const struct transfer_call *call) {
    const struct transfer_request *request = &call->request;
    return dataplane_worker_may_scan(call->service->worker->data_worker, request->vnode,
                                     request->boot_id, request->replica_epoch, clock_now_ms());
}

static void fill_page(struct transfer_call *call);

static void resume_page(struct load *load) {
    struct transfer_call *call = load->waiter;
    LIST_REMOVE(call, entry);
    fill_page(call);
}

/* The copy is checked again afterwards, since another worker may have emptied it meanwhile. */
static void fill_page(struct transfer_call *call) {
    struct worker *worker = call->service->worker;
    uint32_t vnode = call->request.vnode;
    uint64_t now_ms = clock_now_ms();
    bool is_here = has_wanted_copy(call);
    for (bool has_more = is_here;
         has_more && call->scan_steps < PAGE_SCANS && buffer_size(&call->items) < PAGE_BYTES;) {
        store_lock(worker->store, vnode);
        has_more = store_scan(worker->store, vnode, &call->scan, now_ms);
        store_unlock(worker->store, vnode);
        struct load *load = call->scan.load;
        call->scan_steps += !load;
        if (!load || worker_load(worker, load)) continue;
        load->waiter = call;
        load->on_ready = resume_page;
        LIST_INSERT_HEAD(&call->service->waiting, call, entry);
        return;
    }
    if (is_here && has_wanted_copy(call))
        finish_with_items(call, call->scan.cursor);
    else
        finish_with(call, TRANSFER_AGAIN);
}

static void serve_scan(struct transfer_call *call) {
    call->scan = (struct scan){.each = add_to_page,
                               .context = call,
                               .depth = call->request.keys_only ? SCAN_KEYS : SCAN_VALUES,
                               .cursor = call->request.cursor};
    fill_page(call);
}

/* Only a vnode's primary reports its items, so that each counts once. */
static void serve_survey(struct transfer_call *call) {
    bool is_primary[RING_VNODES] = {0};
    struct ring *ring = cluster_read_ring(call->service->cluster);
    for (uint32_t vnode = 0; ring && vnode < ring->vnodes; vnode++)
        is_primary[vnode] =
            ring->current[vnode].count && ring->current[vnode].copies[0].member == ring->self;
    ring_drop(ring);
    store_survey(call->service->worker->store, is_primary, clock_now_ms(), sample_put,
                 &call->items);
    finish_with_items(call, 0);
}

/* Adds the request's piece to its parcel. NULL if that is not where the piece belongs. */
static struct buffer *add_piece(struct transfer_call *call) {
    const struct transfer_request *request = &call->request;
    struct parcels *parcels = &call->service->parcels;
    struct buffer *parcel = request->offset ? parcels_find(parcels, request->parcel_id)
                                            : parcels_open(parcels, request->parcel_id);
    if (!parcel || buffer_size(parcel) != request->offset ||
        request->offset > STORE_MAX_VALUE_BYTES + 2 * UPLOAD_PIECE_BYTES)
        return NULL;
    buffer_append(parcel, request->items.data, request->items.size);
    return parcel;
}

static void on_written(struct bulk_write *write) {
    struct transfer_call *call = CONTAINER_OF(write, struct transfer_call, write);
    struct transfer_reply reply = {.verdict =
                                       write->items.failed ? TRANSFER_INVALID : TRANSFER_DONE};
    memcpy(reply.fates, write->fates, sizeof reply.fates);
    LIST_REMOVE(call, entry);
    finish(call, &reply);
}

static void serve_write(struct transfer_call *call) {
    struct value items = call->request.items;
    if (call->request.offset) {
        struct buffer *parcel = add_piece(call);
        if (!parcel) {
            finish_with(call, TRANSFER_AGAIN);
            return;
        }
        swap_buffers(parcel, &call->items);
        items = buffer_value(&call->items);
    }
    if (call->request.kind == TRANSFER_IMPORT_STEP) items.size = 0;
    LIST_INSERT_HEAD(&call->service->waiting, call, entry);
    call->write = (struct bulk_write){.worker = call->service->worker,
                                      .request = &call->request,
                                      .items = wire_read(items.data, items.size),
                                      .done = on_written};
    bulk_write_start(&call->write);
}

static void serve(struct worker_task *task, struct worker *worker) {
    (void)worker;
    struct transfer_call *call = CONTAINER_OF(task, struct transfer_call, task);
    const struct transfer_request *request = &call->request;
    if (!transfer_request_decode(buffer_data(&call->message), buffer_size(&call->message),
                                 &call->request))
        finish_with(call, TRANSFER_INVALID);
    else if (request->kind == TRANSFER_MAP)
        serve_map(call);
    else if ((request->kind == TRANSFER_SCAN || request->kind == TRANSFER_SURVEY) &&
             !call->service->may_list)
        finish_with(call, TRANSFER_FORBIDDEN);
    else if (request->kind == TRANSFER_SCAN)
        serve_scan(call);
    else if (request->kind == TRANSFER_SURVEY)
        serve_survey(call);
    else if (request->kind == TRANSFER_FETCH)
        serve_fetch(call);
    else if (request->kind == TRANSFER_UPLOAD)
        finish_with(call, add_piece(call) ? TRANSFER_DONE : TRANSFER_AGAIN);
    else
        serve_write(call);
}

struct transfer_service *transfer_service_create(struct cluster *cluster, struct worker *worker,
                                                 bool may_list) {
    struct transfer_service *service = must_calloc(1, sizeof *service);
    *service =
        (struct transfer_service){.cluster = cluster, .worker = worker, .may_list = may_list};
    parcels_init(&service->parcels, &worker->loop);
    return service;
}

void transfer_service_take(struct transfer_service *service, struct cluster_call *call,
                           const void *request, size_t size) {
    if (service->call_count >= MOST_CALLS) {
        answer(call, &(struct transfer_reply){.verdict = TRANSFER_AGAIN});
        return;
    }
    service->call_count++;
    struct transfer_call *taken = must_calloc(1, sizeof *taken);
    *taken = (struct transfer_call){.service = service, .call = call, .task.run = serve};
    buffer_append(&taken->message, request, size);
    worker_post(service->worker, &taken->task);
}

static void close_parcels(struct worker_task *task, struct worker *worker) {
    (void)worker;
    parcels_close(&CONTAINER_OF(task, struct transfer_service, stop)->parcels);
}

void transfer_service_stop(struct transfer_service *service) {
    service->stop.run = close_parcels;
    worker_post(service->worker, &service->stop);
}

void transfer_service_destroy(struct transfer_service *service) {
    for (struct transfer_call *call = LIST_FIRST(&service->waiting), *next; call; call = next) {
        next = LIST_NEXT(call, entry);
        finish_with(call, TRANSFER_AGAIN);
    }
    free(service);
}
