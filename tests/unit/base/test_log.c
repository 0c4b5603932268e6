#include "base/log.h"
#include "tests/unit/unit.h"

#include <stdio.h>

static void keep_line(void *context, enum log_level level, const char *line) {
    (void)level;
    (void)snprintf(context, 32, "%s", line);
}

TEST(a_logged_name_cannot_forge_a_line) {
    char line[32];
    log_line(&(struct logger){keep_line, line}, LOG_LEVEL_INFO, "%s is up", "a\r\n\033[b\xc2\x9bé");
    assert_string_equal(line, "a???[b??é is up");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_logged_name_cannot_forge_a_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
