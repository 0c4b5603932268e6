/* What the tests of node/ share: a scratch directory, keys, a log and a loop. */
#pragma once

#include "base/address.h"
#include "base/log.h"
#include "node/peer/keyring.h"
#include "tests/unit/unit.h"

#include <uv.h>

#define KEY_A "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define KEY_B "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
#define KEY_C "cccccccccccccccccccccccccccccccc"

struct sandbox_path {
    char text[128];
};

/* A path in a directory that is removed at exit. */
struct sandbox_path sandbox_path(const char *name);
struct sandbox_path sandbox_file(const char *name, const char *contents);

/* From the text of a key file; NULL gives no key. */
struct keyring sandbox_keyring(const char *text);

struct sandbox_log {
    size_t count;
    char last[512];
};

struct logger sandbox_logger(struct sandbox_log *log);

/* Listens on a free loopback port. */
int sandbox_listen(struct address *address);

/* Turns the loop once, waiting at most a moment. Fails the test once `deadline_ns` has passed. */
void sandbox_turn(uv_loop_t *loop, uint64_t deadline_ns);

/* Runs the loop dry, and fails the test if a handle was left open. */
void sandbox_close_loop(uv_loop_t *loop);

#define RUN_UNTIL(loop, condition)                                                                 \
    for (uint64_t deadline_ns = uv_hrtime() + UINT64_C(30000000000); !(condition);)                \
    sandbox_turn(loop, deadline_ns)

#define ASSERT_CONTAINS(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part)) fail_msg("'%s' is not in '%s'", part, text);                      \
    } while (0)
