/* Messages on control links: Raft, leases, founding and orders. */
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/story.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    story_seed_steps(STORY_MESSAGE);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    story_continue(data, size, STORY_PACKET);
    return 0;
}
