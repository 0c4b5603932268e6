#include "tests/fuzz/client_fuzz.h"

#include "tests/fuzz/fuzzer.h"

enum { SETTING_LOGIN = 1 << 0, SETTING_NO_FLUSH = 1 << 1, STEP_SHIFT = 2 };

void client_fuzz_run(enum dialect dialect, const uint8_t *data, size_t size) {
    if (!size) return;
    struct parser parser = {.dialect = (uint8_t)dialect,
                            .has_login = data[0] & SETTING_LOGIN,
                            .locked = data[0] & SETTING_LOGIN,
                            .flush_disabled = data[0] & SETTING_NO_FLUSH};
    struct word sent = {(const char *)data + 1, size - 1};
    struct buffer whole = converse(parser, sent, SIZE_MAX);
    struct buffer split = converse(parser, sent, 1 + (data[0] >> STEP_SHIFT) + size / 256);
    CHECK(buffer_size(&whole) == buffer_size(&split));
    CHECK(!buffer_size(&whole) ||
          memcmp(buffer_data(&whole), buffer_data(&split), buffer_size(&whole)) == 0);
    buffer_free(&whole);
    buffer_free(&split);
}

void client_fuzz_add_seed(struct word sent) {
    for (int settings = 0; settings <= SETTING_LOGIN; settings++) {
        struct buffer seed = {0};
        buffer_append(&seed, &(uint8_t){(uint8_t)settings}, 1);
        buffer_append(&seed, sent.data, sent.size);
        fuzzer_add_seed(buffer_data(&seed), buffer_size(&seed));
        buffer_free(&seed);
    }
}
