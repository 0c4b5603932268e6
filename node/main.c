#include "node/cli/help.h"
#include "node/cli/subcommands.h"
#include "node/server.h"
#include "node/system/logging.h"

#include <stdlib.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static bool is_blank(const char *text) {
    return !text[strspn(text, " \t\r\n")];
}

int main(int argc, char **argv) {
    for (; argc > 1 && is_blank(argv[1]); argc--, argv++) argv[1] = argv[0];
    if (argc > 1 && argv[1][0] != '-') return subcommands_run(argc, argv);
    struct logger logger = logging_logger();
    struct options options;
    int code = EXIT_SUCCESS;
    switch (options_parse(&options, argc, argv, environ, &logger)) {
    case OPTIONS_RUN:
        code = server_run(&options);
        break;
    case OPTIONS_HELP:
        options_print_help(stdout);
        break;
    case OPTIONS_VERSION:
        puts("warmring " WARMRING_VERSION);
        break;
    case OPTIONS_INVALID:
        code = EXIT_USAGE;
        break;
    }
    options_free(&options);
    return code;
}
