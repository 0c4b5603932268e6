/* Where workers leave what the control plane must hear. Any thread may call. */
#pragma once

#include "base/array.h"
#include "replication/core/config.h"

#include <pthread.h>

typedef ARRAY_OF(struct fill_report) fill_reports;
typedef ARRAY_OF(uint64_t) boot_ids;

struct worker_report {
    uint64_t cluster_id;
    uint32_t epoch;
    fill_reports fills;
    boot_ids stalled;
};

struct report_board {
    const struct dataplane_config *config;
    pthread_mutex_t lock;
    struct worker_report workers[DATAPLANE_MAX_WORKERS];
    struct worker_report taken;
};

void reports_init(struct report_board *board, const struct dataplane_config *config);
void reports_free(struct report_board *board);

/* Each replaces what that worker last said. A list is swapped for an old one, to be freed. */
void reports_put_epoch(struct report_board *board, uint32_t worker, const struct ring *ring);
void reports_put_fills(struct report_board *board, uint32_t worker, fill_reports *fills);
void reports_put_stalled(struct report_board *board, uint32_t worker, boot_ids *stalled);

/* One thread only. The lists last until the next call. */
struct data_report reports_take(struct report_board *board);
