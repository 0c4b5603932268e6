/* One line on standard error that is rewritten as work goes on, if that is a terminal. A zeroed one
 * has shown nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_line {
    uint64_t next_ms;
    bool is_shown;
};

/* `done` is out of `total`, which is 0 if unknown. */
void progress_show(struct progress_line *progress, uint64_t items, uint64_t done, uint64_t total);

/* Erases the line. */
void progress_end(struct progress_line *progress);
