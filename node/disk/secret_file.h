/* Reads a small text file of secrets, one on each line, as people write them: with a byte order
 * mark or none, any kind of line end, blanks around a line, empty lines and `#` comments. The text
 * is wiped from memory afterwards, and no message quotes it. Calls block. */
#pragma once

#include "node/system/failure.h"

#include <stddef.h>

struct secret_file {
    const char *path;
    const char *title;  /* names the file in messages, before its path: "the key file" */
    const char *entry;  /* what a line holds: "key" */
    const char *advice; /* ends each message about the contents; may be empty */

    /* Gets each line that holds something, trimmed. Returns NULL, or what is wrong with it, as in
     * "is too short". */
    const char *(*take_line)(void *context, const char *line, size_t size);
    void *context;
};

/* A file with no entry is a failure. */
bool secret_file_read(const struct secret_file *file, struct failure *failure);
