/* The classic text protocol. The first byte chooses the dialect, as on a default port. */
#include "tests/fuzz/client_fuzz.h"
#include "tests/fuzz/fuzzer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    client_fuzz_add_seed(
        BYTES("set k 0 0 12\r\nme pass word\r\nget k a\r\ngets k\r\ngat 9 k\r\ngats -1 k\r\n"));
    client_fuzz_add_seed(
        BYTES("add a 1 60 1\r\n5\r\nincr a 7\r\ndecr a 9 noreply\r\ntouch a 1800000009\r\n"));
    client_fuzz_add_seed(BYTES("set a 0 0 1\r\nx\r\ncas a 0 0 1 100\r\ny\r\nappend a 0 0 1\r\nz\r\n"
                               "prepend a 0 0 0\r\n\r\nreplace a 0 0 20001\r\n"));
    client_fuzz_add_seed(
        BYTES("delete a 5 noreply\r\nflush_all 1\r\nverbosity 1\r\nversion\r\nquit\r\n"));
    client_fuzz_add_seed(
        BYTES("stats detail on\r\nlru_crawler metadump all\r\nlru_crawler mgdump 1\r\n"
              "config get cluster\r\nrefresh_certs\r\nshutdown graceful\r\nGET / HTTP/1.1\r\n"));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    client_fuzz_run(DIALECT_ANY, data, size);
    return 0;
}
