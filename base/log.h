/* How code without I/O reports an event to the operator: one line, with its reason. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum log_level { LOG_LEVEL_ERROR, LOG_LEVEL_WARNING, LOG_LEVEL_INFO, LOG_LEVEL_DEBUG };

/* A zeroed logger discards. `write` may be called from any thread that was given the logger. */
struct logger {
    void (*write)(void *context, enum log_level level, const char *line);
    void *context;
};

/* Control characters in the line become '?', so no argument can forge another line. */
__attribute__((format(printf, 3, 4))) void log_line(const struct logger *logger,
                                                    enum log_level level, const char *format, ...);

/* Rate-limits a repeating line: true at most once in 10 s. `next_ms` starts at zero. */
bool log_is_due(uint64_t *next_ms, uint64_t now_ms);
