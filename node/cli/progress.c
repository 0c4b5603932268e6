#include "node/cli/progress.h"

#include "node/system/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { SHOW_EVERY_MS = 200 };

void progress_show(struct progress_line *progress, uint64_t items, uint64_t done, uint64_t total) {
    uint64_t now_ms = clock_now_ms();
    if (now_ms < progress->next_ms) return;
    progress->next_ms = now_ms + SHOW_EVERY_MS;
    if (!isatty(STDERR_FILENO)) return;
    (void)fprintf(stderr, "\r\033[K%" PRIu64 " items", items);
    if (total) (void)fprintf(stderr, ", %" PRIu64 "%%", done * 100 / total);
    progress->is_shown = true;
}

void progress_end(struct progress_line *progress) {
    if (progress->is_shown) (void)fputs("\r\033[K", stderr);
    progress->is_shown = false;
}
