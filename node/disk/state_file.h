/* The layout of one state file, which keeps its size, and so its blocks, from save to save.
 *
 * Format 2 is the eight bytes "warmring", the format and the state's size as big-endian 32-bit
 * numbers, the state, and then spare room whose bytes mean nothing. Format 1 is the bare state. The
 * state has a checksum of its own. Calls block, and false leaves the cause in errno. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

enum { STATE_FILE_LEAST_BYTES = 1 << 20, STATE_FILE_MOST_BYTES = 64 << 20 };

/* Gives the file room for a state of `size` bytes to double in, unless it has that. */
bool state_file_reserve(int fd, size_t size);

/* Overwrites the start of a newly opened file, waits for the disk, and closes `fd`. If what the
 * file now reads as `is_durable` and is this very state, only the header is written again. */
bool state_file_write(int fd, const void *state, size_t size, bool is_durable);

/* Appends the state that a file's contents hold. Returns NULL, or what is wrong with them. */
const char *state_file_unpack(const void *contents, size_t size, struct buffer *state);
