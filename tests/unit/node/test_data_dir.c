#include "node/disk/data_dir.h"
#include "node/disk/state_file.h"
#include "tests/unit/node/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HEADER_BYTES = 16 };

static struct failure failure;

static struct data_dir *open_named(const char *name) {
    struct data_dir *dir = data_dir_open(sandbox_path(name).text, 0, &failure);
    if (!dir) fail_msg("%s", failure.text);
    return dir;
}

static void expect_state(const struct data_dir *dir, const char *text) {
    struct buffer state = {0};
    assert_true(data_dir_load(dir, &state, &failure));
    buffer_append(&state, "", 1);
    assert_string_equal(buffer_data(&state), text);
    buffer_free(&state);
}

TEST(a_new_directory_is_private_locked_and_keeps_its_state) {
    struct data_dir *dir = open_named("new/nested/dir/");
    expect_state(dir, "");
    assert_true(data_dir_save(dir, "a longer one", 12, &failure));
    assert_true(data_dir_save(dir, "second", 6, &failure));
    struct stat status;
    assert_int_equal(stat(sandbox_path("new/nested/dir").text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0700);

    assert_null(data_dir_open(sandbox_path("new/nested/dir").text, 0, &failure));
    ASSERT_CONTAINS(failure.text, "locked by another warmring");
    data_dir_close(dir);
    dir = open_named("new/nested/dir");
    expect_state(dir, "second");
    data_dir_close(dir);
}

TEST(the_default_is_by_port_in_the_state_directory) {
    setenv("HOME", sandbox_path("home").text, 1);
    setenv("XDG_STATE_HOME", "relative", 1);
    data_dir_close(data_dir_open(NULL, 1234, &failure));
    assert_int_equal(access(sandbox_path("home/.local/state/warmring/1234").text, F_OK), 0);
    setenv("XDG_STATE_HOME", sandbox_path("xdg").text, 1);
    data_dir_close(data_dir_open(NULL, 1234, &failure));
    assert_int_equal(access(sandbox_path("xdg/warmring/1234").text, F_OK), 0);
}

TEST(a_file_in_the_way_is_named) {
    assert_null(data_dir_open(sandbox_file("plain", "").text, 0, &failure));
    ASSERT_CONTAINS(failure.text, sandbox_path("plain").text);
    ASSERT_CONTAINS(failure.text, strerror(ENOTDIR));
}

TEST(an_empty_state_file_is_not_a_first_start) {
    struct data_dir *dir = open_named("emptied");
    sandbox_file("emptied/state", "");
    struct buffer saved = {0};
    assert_false(data_dir_load(dir, &saved, &failure));
    ASSERT_CONTAINS(failure.text, "emptied/state: it is empty");
    buffer_free(&saved);
    data_dir_close(dir);
}

static void limit_files_to(rlim_t size) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN_OF(size, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
}

TEST(a_save_that_runs_out_of_room_keeps_the_old_state) {
    struct data_dir *dir = open_named("full");
    assert_true(data_dir_save(dir, "old", 3, &failure));
    (void)signal(SIGXFSZ, SIG_IGN);
    limit_files_to(4);
    bool saved = data_dir_save(dir, "new and longer", 14, &failure);
    limit_files_to(RLIM_INFINITY);
    assert_false(saved);
    ASSERT_CONTAINS(failure.text, strerror(EFBIG));
    expect_state(dir, "old");
    data_dir_close(dir);
}

static void die(int signal_number) {
    (void)signal_number;
    _exit(1);
}

TEST(a_crash_at_any_byte_of_a_save_leaves_the_old_state) {
    struct data_dir *dir = open_named("crashing");
    assert_true(data_dir_save(dir, "old", 3, &failure));
    for (rlim_t size = 0; size <= HEADER_BYTES + 9; size++) {
        pid_t child = fork();
        if (!child) {
            (void)signal(SIGXFSZ, die);
            limit_files_to(size);
            _exit(!data_dir_save(dir, "new state", 9, &failure));
        }
        assert_int_equal(waitpid(child, NULL, 0), child);
        data_dir_close(dir);
        dir = open_named("crashing");
        expect_state(dir, size < HEADER_BYTES + 9 ? "old" : "new state");
    }
    data_dir_close(dir);
}

static struct stat status_of(const char *name) {
    struct stat status;
    assert_int_equal(stat(sandbox_path(name).text, &status), 0);
    return status;
}

TEST(a_bare_state_of_format_1_opens_and_is_replaced_by_the_next_save) {
    assert_int_equal(mkdir(sandbox_path("old").text, 0700), 0);
    sandbox_file("old/state", "\x01 and the rest of a state");
    struct data_dir *dir = open_named("old");
    expect_state(dir, "\x01 and the rest of a state");
    for (int i = 0; i < 2; i++) {
        assert_true(data_dir_save(dir, "new", 3, &failure));
        expect_state(dir, "new");
        assert_int_equal(status_of("old/state").st_size, STATE_FILE_LEAST_BYTES);
    }
    data_dir_close(dir);
}

TEST(the_reserve_stays_ahead_of_a_growing_state) {
    struct data_dir *dir = open_named("growing");
    char *bytes = must_calloc(1, STATE_FILE_LEAST_BYTES);
    for (int i = 0; i < 2; i++)
        assert_true(data_dir_save(dir, bytes, STATE_FILE_LEAST_BYTES * 3 / 4, &failure));
    assert_true(data_dir_save(dir, "short", 5, &failure));
    expect_state(dir, "short");
    assert_true(status_of("growing/state").st_blocks * S_BLKSIZE >= 2L * STATE_FILE_LEAST_BYTES);
    assert_int_equal(status_of("growing/state.new").st_size, 2L * STATE_FILE_LEAST_BYTES);
    free(bytes);
    data_dir_close(dir);
}

TEST(an_unchanged_state_is_written_again_only_if_the_spare_lacks_it) {
    struct data_dir *dir = open_named("probed");
    for (int i = 0; i < 2; i++) assert_true(data_dir_save(dir, "same", 4, &failure));
    (void)signal(SIGXFSZ, SIG_IGN);
    limit_files_to(HEADER_BYTES);
    bool is_cheap = data_dir_save(dir, "same", 4, &failure);
    limit_files_to(RLIM_INFINITY);
    assert_true(is_cheap);
    expect_state(dir, "same");
    assert_int_equal(unlink(sandbox_path("probed/state.new").text), 0);
    assert_true(data_dir_save(dir, "same", 4, &failure));
    expect_state(dir, "same");
    assert_true(data_dir_save(dir, "sane", 4, &failure));
    expect_state(dir, "sane");
    data_dir_close(dir);
}

TEST(a_save_fails_while_the_path_leads_elsewhere) {
    struct data_dir *dir = open_named("here");
    assert_int_equal(rename(sandbox_path("here").text, sandbox_path("there").text), 0);
    assert_false(data_dir_save(dir, "lost", 4, &failure));
    assert_int_equal(mkdir(sandbox_path("here").text, 0700), 0);
    assert_false(data_dir_save(dir, "lost", 4, &failure));
    assert_int_equal(rename(sandbox_path("there").text, sandbox_path("here").text), 0);
    assert_true(data_dir_save(dir, "back", 4, &failure));
    data_dir_close(dir);
}

TEST(a_header_that_does_not_fit_its_file_is_refused) {
    struct buffer saved = {0};
    ASSERT_CONTAINS(state_file_unpack("warmring\0\0\0\3\0\0\0\1x", 17, &saved), "another release");
    ASSERT_CONTAINS(state_file_unpack("warmring\0\0\0\2\0\0\0\2x", 17, &saved), "damaged");
    ASSERT_CONTAINS(state_file_unpack("warmring\0\0\0\2\0\0\0\0x", 17, &saved), "damaged");
    assert_int_equal(buffer_size(&saved), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_directory_is_private_locked_and_keeps_its_state),
        cmocka_unit_test(the_default_is_by_port_in_the_state_directory),
        cmocka_unit_test(a_file_in_the_way_is_named),
        cmocka_unit_test(an_empty_state_file_is_not_a_first_start),
        cmocka_unit_test(a_save_that_runs_out_of_room_keeps_the_old_state),
        cmocka_unit_test(a_crash_at_any_byte_of_a_save_leaves_the_old_state),
        cmocka_unit_test(a_bare_state_of_format_1_opens_and_is_replaced_by_the_next_save),
        cmocka_unit_test(the_reserve_stays_ahead_of_a_growing_state),
        cmocka_unit_test(an_unchanged_state_is_written_again_only_if_the_spare_lacks_it),
        cmocka_unit_test(a_save_fails_while_the_path_leads_elsewhere),
        cmocka_unit_test(a_header_that_does_not_fit_its_file_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
