#include "node/disk/saver.h"

#include "node/system/clock.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { PATIENCE_S = 1 }; /* with a save under way, at the end */

enum save_phase { SAVE_IDLE, SAVE_RUNNING, SAVE_ENDED };

struct saver {
    pthread_t thread;
    struct logger logger;
    void (*ended)(void *context);
    void *context;

    /* The thread's while saving, and otherwise the caller's. */
    struct data_dir *dir;
    struct buffer state;
    struct failure failure;
    bool ok;

    /* The caller's. */
    uint64_t next_log_ms;
    bool failing;

    pthread_mutex_t lock; /* for the rest; never held across a call to the disk */
    pthread_cond_t changed;
    enum save_phase phase;
    bool stopped;
    bool left_behind; /* so the thread frees all this */
};

static void release(struct saver *saver) {
    data_dir_close(saver->dir);
    buffer_free(&saver->state);
    pthread_cond_destroy(&saver->changed);
    pthread_mutex_destroy(&saver->lock);
    free(saver);
}

static void *keep_saving(void *argument) {
    struct saver *saver = argument;
    pthread_mutex_lock(&saver->lock);
    while (saver->phase == SAVE_RUNNING || !saver->stopped) {
        if (saver->phase != SAVE_RUNNING) {
            pthread_cond_wait(&saver->changed, &saver->lock);
            continue;
        }
        pthread_mutex_unlock(&saver->lock);
        saver->ok = data_dir_save(saver->dir, buffer_data(&saver->state),
                                  buffer_size(&saver->state), &saver->failure);
        buffer_free(&saver->state);
        pthread_mutex_lock(&saver->lock);
        saver->phase = SAVE_ENDED;
        if (saver->stopped)
            pthread_cond_signal(&saver->changed);
        else
            saver->ended(saver->context);
    }
    bool left_behind = saver->left_behind;
    pthread_mutex_unlock(&saver->lock);
    if (left_behind) release(saver);
    return NULL;
}

struct saver *saver_create(struct data_dir *dir, struct logger logger, void (*ended)(void *context),
                           void *context) {
    struct saver *saver = must_calloc(1, sizeof *saver);
    *saver = (struct saver){.logger = logger,
                            .ended = ended,
                            .context = context,
                            .dir = dir,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER};
    CHECK(pthread_create(&saver->thread, NULL, keep_saving, saver) == 0);
    pthread_setname_np(saver->thread, "saver");
    return saver;
}

void saver_destroy(struct saver *saver) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += PATIENCE_S;
    pthread_mutex_lock(&saver->lock);
    saver->stopped = true;
    pthread_cond_signal(&saver->changed);
    for (int error = 0; saver->phase == SAVE_RUNNING && !error;)
        error = pthread_cond_clockwait(&saver->changed, &saver->lock, CLOCK_MONOTONIC, &until);
    bool is_hung = saver->left_behind = saver->phase == SAVE_RUNNING;
    if (is_hung) {
        log_line(&saver->logger, LOG_LEVEL_WARNING, "not waiting for the disk to finish a save");
        pthread_detach(saver->thread);
    }
    pthread_mutex_unlock(&saver->lock);
    if (is_hung) return;
    pthread_join(saver->thread, NULL);
    release(saver);
}

void saver_save(struct saver *saver, const void *state, size_t size) {
    pthread_mutex_lock(&saver->lock);
    CHECK(saver->phase == SAVE_IDLE);
    buffer_append(&saver->state, state, size);
    saver->phase = SAVE_RUNNING;
    pthread_cond_signal(&saver->changed);
    pthread_mutex_unlock(&saver->lock);
}

static void log_result(struct saver *saver) {
    if (!saver->ok && log_is_due(&saver->next_log_ms, clock_now_ms())) {
        log_line(&saver->logger, LOG_LEVEL_ERROR, "%s; this node cannot vote until it can save",
                 saver->failure.text);
        saver->failing = true;
    } else if (saver->ok && saver->failing) {
        log_line(&saver->logger, LOG_LEVEL_INFO, "the cluster state can be saved again");
        saver->failing = false;
    }
}

bool saver_take_result(struct saver *saver, bool *ok) {
    pthread_mutex_lock(&saver->lock);
    bool has_ended = saver->phase == SAVE_ENDED;
    if (has_ended) saver->phase = SAVE_IDLE;
    pthread_mutex_unlock(&saver->lock);
    if (!has_ended) return false;
    log_result(saver);
    *ok = saver->ok;
    return true;
}
