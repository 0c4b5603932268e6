/* Shorthands for jansson. The readers give "", 0 or NaN for a field that is missing or null. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>
#include <math.h>

/* A string from bytes that may hold anything: unless they are UTF-8, those above 127 become '?'. */
json_t *text_to_json(const char *text);

/* Appends the document, compactly, and releases it. */
void document_put(struct buffer *buffer, json_t *document);

static inline const char *field_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline long long field_integer(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

static inline double field_number(const json_t *object, const char *name) {
    const json_t *value = json_object_get(object, name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Enough for a ratio, without a double's noise. */
#define DOCUMENT_PRECISION JSON_REAL_PRECISION(6)
