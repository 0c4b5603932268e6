/* The files of dashboard/, which embed.cmake compiles in. */
#pragma once

#include <stddef.h>

struct asset {
    const char *name; /* NULL ends the table */
    const unsigned char *data;
    size_t size;
};

extern const struct asset assets[];
