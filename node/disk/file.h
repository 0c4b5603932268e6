/* Files, read and written with blocking calls. False leaves the cause in errno. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Appends the file to `contents`. More than `most` bytes is EFBIG. `directory` is as for openat. */
bool file_read(int directory, const char *path, size_t most, struct buffer *contents);

bool file_write(int fd, const void *data, size_t size);

/* Writes the bytes, waits until they are on the disk, and closes `fd`. An `fd` of -1 fails. */
bool file_fill(int fd, const void *data, size_t size);

/* Closes `fd` after work on it that went as `ok` says, keeping the first failure's errno. */
bool file_close(int fd, bool ok);

/* Opens a file for cached data, and creates it if need be. It is locked, and made its owner's
 * alone. Returns NULL, or why it cannot be used. The caller closes `*opened`, unless that is -1. */
const char *file_claim(const char *path, int *opened);
