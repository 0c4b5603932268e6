/* The computed pages of --http-port: health, readiness, metrics and the dashboard's status. */
#pragma once

#include "node/http/events.h"
#include "node/http/http.h"

struct pages;
struct stats_source;

/* It keeps both, and uses them only while a page is being made. */
struct pages *pages_create(struct stats_source *source, struct events *events);
void pages_destroy(struct pages *pages);

/* Any thread. Those that poll /readyz regularly, and may take this process for ready. */
uint32_t pages_count_pollers(struct pages *pages);

/* For http_start, with a struct pages as the context. Several servers may share one. */
const struct http_page *pages_table(const struct pages *pages);
