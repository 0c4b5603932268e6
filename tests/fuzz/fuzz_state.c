/* The state file: both as it is, and with a good checksum over bad contents. */
#include "node/disk/state_file.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/story.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    story_seed_states();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct buffer state = {0};
    if (!state_file_unpack(data, size, &state))
        story_restart((const uint8_t *)buffer_data(&state), buffer_size(&state));
    buffer_free(&state);
    return 0;
}
