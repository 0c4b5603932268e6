/* What libFuzzer calls, and how a fuzzer gives it valid inputs to start from. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* From LLVMFuzzerInitialize. Writes one input into the directory $FUZZ_SEEDS, if that is set. */
void fuzzer_add_seed(const void *data, size_t size);
