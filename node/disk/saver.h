/* Saves the agent's state on a thread of its own, so that a slow or hung disk holds up nothing
 * else. One thread at a time may call. */
#pragma once

#include "base/log.h"
#include "node/disk/data_dir.h"

struct saver;

/* Takes over `dir`. The logger is told about failures, and about the end of a run of them. `ended`
 * is called on the saver's thread when saver_take_result has something, and must not call back. The
 * thread inherits the caller's signal mask. */
struct saver *saver_create(struct data_dir *dir, struct logger logger, void (*ended)(void *context),
                           void *context);

/* Waits a moment for a save under way, and then leaves it behind. The directory stays locked until
 * that save ends. Neither `ended` nor the logger is called once this returns. */
void saver_destroy(struct saver *saver);

/* Copies the bytes. The last save's result must have been taken. */
void saver_save(struct saver *saver, const void *state, size_t size);

/* True once for each save that has ended; `ok` is then whether its bytes are durable. */
bool saver_take_result(struct saver *saver, bool *ok);
