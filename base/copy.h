/* Copying that leaves the processor's cache alone. */
#pragma once

#include <stddef.h>

/* Like mempcpy, for kilobytes that will not be read soon. It is quicker, since the
 * memory that is overwritten is not fetched first. */
char *copy_past_cache(char *to, const char *from, size_t size);
