#include "tests/fuzz/script.h"

static const char separator[4] = "\xc1~|\xc1";

void script_add(struct buffer *script, struct step step) {
    buffer_append(script, &step.kind, 1);
    buffer_append(script, step.data, step.size);
    buffer_append(script, separator, sizeof separator);
}

bool script_next(struct wire_reader *script, struct step *step) {
    if (!wire_left(script)) return false;
    step->kind = *script->at++;
    step->data = script->at;
    const uint8_t *end = memmem(script->at, wire_left(script), separator, sizeof separator);
    step->size = end ? (size_t)(end - script->at) : wire_left(script);
    script->at = end ? end + sizeof separator : script->end;
    return true;
}

void *exact_copy(const void *data, size_t size) {
    void *copy = must_calloc(MAX_OF(size, 1U), 1);
    return size ? memcpy(copy, data, size) : copy;
}
