/* Why something could not be set up, as one line for the operator. */
#pragma once

#include <stdbool.h>

struct failure {
    char text[512];
};

/* Always false, so that a caller can return it. */
__attribute__((format(printf, 2, 3))) bool failure_set(struct failure *failure, const char *format,
                                                       ...);
