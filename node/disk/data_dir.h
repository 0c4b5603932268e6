/* A node's data directory: `lock`, held for as long as the process lives; `state`, the agent's
 * saved bytes; and `state.new`, a spare. A save overwrites the spare and swaps the two names, so a
 * crash leaves the old state or the new one. Both files have their space reserved and neither is
 * ever shortened, so a save needs no free block. Calls block. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "node/system/failure.h"

#include <stdint.h>

struct data_dir;

/* Creates and locks the directory, and reserves space in it. A NULL `path` means one named
 * after `peer_port` in the user's state directory. NULL is a failure. */
struct data_dir *data_dir_open(const char *path, uint16_t peer_port, struct failure *failure);
void data_dir_close(struct data_dir *dir); /* NULL is allowed */

/* Leaves `state` empty on a first start. */
bool data_dir_load(const struct data_dir *dir, struct buffer *state, struct failure *failure);

/* Explains that the saved state is unusable. Always false. */
bool data_dir_reject(const struct data_dir *dir, const char *reason, struct failure *failure);

/* True once the bytes are durable. It fails if the path no longer leads to this directory.
 * Saving the same bytes again and again tests every step, but soon writes only one block. */
bool data_dir_save(struct data_dir *dir, const void *state, size_t size, struct failure *failure);
