#include "node/http/events.h"

#include "node/admin/json.h"
#include "node/system/clock.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { EVENTS_KEPT = 50 };

struct event {
    uint64_t wall_ms;
    enum log_level level;
    char text[512];
};

struct events {
    pthread_mutex_t mutex;
    size_t count; /* ever added */
    struct event kept[EVENTS_KEPT];
};

struct events *events_create(void) {
    struct events *events = must_calloc(1, sizeof *events);
    CHECK(pthread_mutex_init(&events->mutex, NULL) == 0);
    return events;
}

void events_destroy(struct events *events) {
    pthread_mutex_destroy(&events->mutex);
    free(events);
}

void events_add(struct events *events, enum log_level level, const char *line) {
    struct event event = {.wall_ms = clock_wall_us() / 1000, .level = level};
    (void)snprintf(event.text, sizeof event.text, "%s", line);
    pthread_mutex_lock(&events->mutex);
    events->kept[events->count++ % EVENTS_KEPT] = event;
    pthread_mutex_unlock(&events->mutex);
}

json_t *events_to_json(struct events *events) {
    static const char *const levels[] = {"error", "warning", "info"};
    json_t *list = json_array();
    pthread_mutex_lock(&events->mutex);
    for (size_t age = 1; age <= MIN_OF(events->count, EVENTS_KEPT); age++) {
        const struct event *event = &events->kept[(events->count - age) % EVENTS_KEPT];
        json_array_append_new(list, json_pack("{sI ss so}", "time_ms", (json_int_t)event->wall_ms,
                                              "level", levels[event->level], "text",
                                              text_to_json(event->text)));
    }
    pthread_mutex_unlock(&events->mutex);
    return list;
}
