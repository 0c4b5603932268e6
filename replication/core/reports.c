#include "replication/core/reports.h"

void reports_init(struct report_board *board, const struct dataplane_config *config) {
    board->config = config;
    pthread_mutex_init(&board->lock, NULL);
}

static void free_report(struct worker_report *report) {
    array_free(&report->fills);
    array_free(&report->stalled);
}

void reports_free(struct report_board *board) {
    for (uint32_t i = 0; i < board->config->count; i++) free_report(&board->workers[i]);
    free_report(&board->taken);
    pthread_mutex_destroy(&board->lock);
}

static struct worker_report *begin_report(struct report_board *board, uint32_t worker) {
    CHECK(worker < board->config->count);
    pthread_mutex_lock(&board->lock);
    return &board->workers[worker];
}

static void end_report(struct report_board *board) {
    pthread_mutex_unlock(&board->lock);
    if (board->config->report_ready) board->config->report_ready(board->config->context);
}

static void swap_bytes(struct buffer *a, struct buffer *b) {
    struct buffer old = *a;
    *a = *b;
    *b = old;
}

void reports_put_epoch(struct report_board *board, uint32_t worker, const struct ring *ring) {
    struct worker_report *report = begin_report(board, worker);
    if (report->cluster_id != ring->cluster_id) array_clear(&report->fills);
    report->cluster_id = ring->cluster_id;
    report->epoch = ring->epoch;
    end_report(board);
}

void reports_put_fills(struct report_board *board, uint32_t worker, fill_reports *fills) {
    swap_bytes(&begin_report(board, worker)->fills.bytes, &fills->bytes);
    end_report(board);
}

void reports_put_stalled(struct report_board *board, uint32_t worker, boot_ids *stalled) {
    swap_bytes(&begin_report(board, worker)->stalled.bytes, &stalled->bytes);
    end_report(board);
}

static void move_bytes(struct buffer *to, struct buffer *from) {
    buffer_append(to, buffer_data(from), buffer_size(from));
    buffer_clear(from);
}

struct data_report reports_take(struct report_board *board) {
    struct worker_report *taken = &board->taken;
    array_clear(&taken->fills);
    array_clear(&taken->stalled);
    pthread_mutex_lock(&board->lock);
    uint64_t cluster_id = board->workers[0].cluster_id;
    uint32_t epoch = UINT32_MAX;
    for (uint32_t i = 0; i < board->config->count; i++) {
        struct worker_report *report = &board->workers[i];
        if (report->cluster_id != cluster_id) cluster_id = 0;
        epoch = MIN_OF(epoch, report->epoch);
        move_bytes(&taken->fills.bytes, &report->fills.bytes);
        move_bytes(&taken->stalled.bytes, &report->stalled.bytes);
    }
    pthread_mutex_unlock(&board->lock);
    if (!cluster_id) return (struct data_report){0};
    return (struct data_report){.cluster_id = cluster_id,
                                .epoch = epoch,
                                .fills = array_data(&taken->fills),
                                .fill_count = array_count(&taken->fills),
                                .stalled = array_data(&taken->stalled),
                                .stalled_count = array_count(&taken->stalled)};
}
