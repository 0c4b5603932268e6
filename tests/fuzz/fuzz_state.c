/* The state file: both as it is, and with a good checksum over bad contents. */
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/story.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    story_seed_states();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    story_restart(data, size);
    return 0;
}
