/* docs/reference.md is what the tables say. With --print, this writes it. */
#include "node/option_help.h"
#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

TEST(the_reference_is_current) {
    char path[4096];
    (void)snprintf(path, sizeof path, "%.*sdocs/reference.md",
                   (int)(strlen(__FILE__) - strlen("tests/unit/node/test_reference.c")), __FILE__);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    char *committed = NULL;
    size_t size = 0;
    assert_true(getdelim(&committed, &size, '\0', file) > 0);
    (void)fclose(file);

    char *generated = NULL;
    file = open_memstream(&generated, &size);
    options_print_reference(file);
    (void)fclose(file);
    if (strcmp(committed, generated) != 0) fail_msg("run test_node_reference --print > %s", path);
    free(committed);
    free(generated);
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--print") == 0) {
        options_print_reference(stdout);
        return 0;
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reference_is_current)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
