#include "node/transfer/samples.h"

enum { WEIGHT_UNITS = 1000 };

void sample_put(void *out, const struct key_sample *sample) {
    wire_put_uint(out, sample->kind);
    wire_put_uint(out, (uint64_t)(sample->weight * WEIGHT_UNITS));
    wire_put_uint(out, sample->bytes);
    wire_put_bytes(out, sample->key.data, sample->key.size);
}

bool sample_read(struct wire_reader *reader, struct key_sample *sample) {
    if (reader->failed || reader->at == reader->end) return false;
    *sample = (struct key_sample){.kind = (enum sample_kind)wire_get_uint(reader, SAMPLE_LAST)};
    sample->weight = (double)wire_get_uint(reader, UINT64_MAX) / WEIGHT_UNITS;
    sample->bytes = wire_get_uint(reader, UINT32_MAX);
    size_t size = 0;
    sample->key.data = wire_get_bytes(reader, KEY_MAX_BYTES, &size);
    sample->key.size = (uint8_t)size;
    return !reader->failed;
}
