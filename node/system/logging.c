#include "node/system/logging.h"

#include "base/check.h"
#include "node/system/clock.h"

#include <stdatomic.h>
#include <stdio.h>
#include <syslog.h>
#include <time.h>

enum { DEBUG_VERBOSITY = 2 };

static atomic_uint verbosity_now;
static atomic_bool uses_syslog;
static struct logger listener_now;

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [LOG_LEVEL_ERROR] = {"error", LOG_ERR},
    [LOG_LEVEL_WARNING] = {"warning", LOG_WARNING},
    [LOG_LEVEL_INFO] = {"info", LOG_INFO},
    [LOG_LEVEL_DEBUG] = {"debug", LOG_DEBUG},
};

static void write_line(void *context, enum log_level level, const char *line) {
    (void)context;
    if (level == LOG_LEVEL_DEBUG && verbosity_now < DEBUG_VERBOSITY) return;
    if (level != LOG_LEVEL_DEBUG && listener_now.write)
        listener_now.write(listener_now.context, level, line);
    if (uses_syslog) {
        syslog(LOG_DAEMON | levels[level].priority, "%s", line);
        return;
    }
    uint64_t wall_ms = clock_wall_us() / 1000;
    time_t wall_s = (time_t)(wall_ms / 1000);
    struct tm parts;
    char stamp[32];
    CHECK(strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&wall_s, &parts)));
    (void)fprintf(stderr, "%s.%03uZ %s: %s\n", stamp, (unsigned)(wall_ms % 1000),
                  levels[level].name, line);
}

struct logger logging_logger(void) {
    return (struct logger){.write = write_line};
}

void logging_set_verbosity(uint32_t verbosity) {
    verbosity_now = MIN_OF(verbosity, DEBUG_VERBOSITY);
}

uint32_t logging_verbosity(void) {
    return verbosity_now;
}

void logging_use_syslog(void) {
    openlog("warmring", LOG_PID, LOG_DAEMON);
    uses_syslog = true;
}

void logging_set_listener(struct logger listener) {
    listener_now = listener;
}
