#include "tests/unit/node/sandbox.h"

#include "node/net/socket.h"

#include <ftw.h>
#include <poll.h>
#include <stdio.h>

static char directory[64];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_directory(void) {
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

struct sandbox_path sandbox_path(const char *name) {
    if (!*directory) {
        strcpy(directory, "/tmp/warmring-test-XXXXXX");
        assert_non_null(mkdtemp(directory));
        assert_int_equal(atexit(remove_directory), 0);
    }
    struct sandbox_path path;
    (void)snprintf(path.text, sizeof path.text, "%s/%s", directory, name);
    return path;
}

struct sandbox_path sandbox_file(const char *name, const char *contents) {
    struct sandbox_path path = sandbox_path(name);
    FILE *file = fopen(path.text, "w");
    assert_true(file && fputs(contents, file) >= 0 && fclose(file) == 0);
    return path;
}

struct keyring sandbox_keyring(const char *text) {
    struct keyring keyring = {0};
    struct failure failure;
    if (text && !keyring_load(&keyring, sandbox_file("keys", text).text, &failure))
        fail_msg("%s", failure.text);
    return keyring;
}

static void keep_line(void *context, enum log_level level, const char *line) {
    (void)level;
    struct sandbox_log *log = context;
    log->count++;
    (void)snprintf(log->last, sizeof log->last, "%s", line);
}

struct logger sandbox_logger(struct sandbox_log *log) {
    return (struct logger){keep_line, log};
}

int sandbox_listen(struct address *address) {
    struct failure failure;
    *address = (struct address){.ip = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    int fd = socket_listen_tcp(address, 1024, false, &failure);
    assert_true(fd >= 0);
    *address = socket_local_address(fd);
    return fd;
}

void sandbox_turn(uv_loop_t *loop, uint64_t deadline_ns) {
    if (uv_hrtime() > deadline_ns) fail_msg("the condition never came true");
    if (uv_backend_timeout(loop))
        poll(&(struct pollfd){.fd = uv_backend_fd(loop), .events = POLLIN}, 1, 1);
    uv_run(loop, UV_RUN_NOWAIT);
}

void sandbox_close_loop(uv_loop_t *loop) {
    RUN_UNTIL(loop, !uv_loop_alive(loop));
    assert_int_equal(uv_loop_close(loop), 0);
}
