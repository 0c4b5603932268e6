#include "tests/fuzz/fuzzer.h"

#include "base/buffer.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void fuzzer_add_seed(const void *data, size_t size) {
    const char *directory = getenv("FUZZ_SEEDS");
    if (!directory) return;
    struct buffer path = {0};
    buffer_printf(&path, "%s/seed-%016" PRIx64, directory, hash_bytes(data, size, 0));
    FILE *file = fopen(buffer_data(&path), "wb");
    CHECK(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    buffer_free(&path);
}
