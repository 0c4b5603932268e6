#include "node/admin/json.h"

#include <stdlib.h>

json_t *text_to_json(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;
    char *ascii = must_calloc(strlen(text) + 1, 1);
    for (size_t i = 0; text[i]; i++) ascii[i] = (unsigned char)text[i] > 127 ? '?' : text[i];
    string = json_string(ascii);
    free(ascii);
    return string;
}

static int append(const char *data, size_t size, void *buffer) {
    buffer_append(buffer, data, size);
    return 0;
}

void document_put(struct buffer *buffer, json_t *document) {
    CHECK(json_dump_callback(document, append, buffer, JSON_COMPACT | DOCUMENT_PRECISION) == 0);
    json_decref(document);
}
