/* The meta commands, on a port that takes only text. */
#include "tests/fuzz/client_fuzz.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    client_fuzz_add_seed(
        BYTES("ms a 2 F7 T60 c s k Oxy\r\nhi\r\nmg a t s f c k h l v u R90 C100\r\nmn\r\n"));
    client_fuzz_add_seed(
        BYTES("mg a N30 T9 E5 q\r\nmd a I T30\r\nms a 1 I C1\r\nx\r\nmd a x q\r\nme a\r\n"));
    client_fuzz_add_seed(BYTES(
        "ma a N0 J9 v\r\nma a MD D3 T9 t c v C100\r\nms a 1 MA N9\r\n1\r\nms a 0 ME\r\n\r\n"));
    client_fuzz_add_seed(
        BYTES("ms YWI= 1 b k\r\nx\r\nmg YWI= b k v\r\nme YWI= b\r\nms a 20001 P L\r\n"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    client_fuzz_run(DIALECT_TEXT, data, size);
    return 0;
}
