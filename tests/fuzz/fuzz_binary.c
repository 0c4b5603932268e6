/* The binary protocol. */
#include "tests/fuzz/client_fuzz.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    enum { OPCODES = 0x25 };
    static const char zeroes[20];
    const struct packet shapes[] = {
        {0},
        {.key = BYTES("k")},
        {.extras = {zeroes, 4}, .key = BYTES("k")},
        {.extras = {zeroes, 20}, .key = BYTES("k")},
        {.extras = {zeroes, 8}, .key = BYTES("k"), .value = BYTES("5")},
        {.key = BYTES("PLAIN"), .value = BYTES("\0me\0pass word")},
    };
    for (int opcode = 0; opcode < OPCODES; opcode++)
        for (size_t i = 0; i < COUNT_OF(shapes); i++) {
            struct packet packet = shapes[i];
            packet.opcode = (uint8_t)opcode;
            struct buffer sent = {0};
            put_packet(&sent, 0x80, packet);
            put_packet(&sent, 0x80, packet);
            client_fuzz_add_seed((struct word){buffer_data(&sent), buffer_size(&sent)});
            buffer_free(&sent);
        }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    client_fuzz_run(DIALECT_BINARY, data, size);
    return 0;
}
