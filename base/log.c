#include "base/log.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { LINE_BYTES = 512, REPEAT_MS = 10000 };

void log_line(const struct logger *logger, enum log_level level, const char *format, ...) {
    if (!logger->write) return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    for (char *at = line; *at; at++) memset(at, '?', text_control_size(at));
    logger->write(logger->context, level, line);
}

bool log_is_due(uint64_t *next_ms, uint64_t now_ms) {
    if (now_ms < *next_ms) return false;
    *next_ms = now_ms + REPEAT_MS;
    return true;
}
