#include "node/peer/saver.h"

static void write_state(uv_work_t *work) {
    struct saver *saver = CONTAINER_OF(work, struct saver, work);
    saver->ok = data_dir_save(saver->dir, buffer_data(&saver->state), buffer_size(&saver->state),
                              &saver->failure);
}

static void on_written(uv_work_t *work, int status) {
    (void)status;
    struct saver *saver = CONTAINER_OF(work, struct saver, work);
    buffer_free(&saver->state);
    if (!saver->ok && log_is_due(&saver->next_log_ms, uv_now(saver->loop))) {
        log_line(&saver->logger, LOG_LEVEL_ERROR, "%s; this node cannot vote until it can save",
                 saver->failure.text);
        saver->failing = true;
    } else if (saver->ok && saver->failing) {
        log_line(&saver->logger, LOG_LEVEL_INFO, "the cluster state can be saved again");
        saver->failing = false;
    }
    saver->saved(saver->context, saver->ok);
}

void saver_save(struct saver *saver, const void *state, size_t size) {
    CHECK(!saver->state.memory);
    buffer_append(&saver->state, state, size);
    CHECK(uv_queue_work(saver->loop, &saver->work, write_state, on_written) == 0);
}
