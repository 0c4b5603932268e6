/* Saves the agent's state without making the control thread wait for the disk. Only the loop's
 * thread may call. A save under way keeps the loop running. */
#pragma once

#include "base/log.h"
#include "node/peer/data_dir.h"

#include <uv.h>

/* Set the first five fields, and zero the rest. */
struct saver {
    uv_loop_t *loop;
    const struct data_dir *dir;
    struct logger logger; /* told about failures, and about the end of a run of them */
    void (*saved)(void *context, bool ok);
    void *context;

    uv_work_t work;
    struct buffer state;
    struct failure failure;
    uint64_t next_log_ms;
    bool ok, failing;
};

/* Copies the bytes. One save at a time. */
void saver_save(struct saver *saver, const void *state, size_t size);
