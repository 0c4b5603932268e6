/* The last lines of the log, for the dashboard. Any thread may call. */
#pragma once

#include "base/log.h"

#include <jansson.h>

struct events;

struct events *events_create(void);
void events_destroy(struct events *events);

/* Never a debugging line: those may be about requests, and so name keys. */
void events_add(struct events *events, enum log_level level, const char *line);

/* An array of {time_ms, level, text}, newest first. */
json_t *events_to_json(struct events *events);
