/* Checks what a client is told, however its bytes are split. */
#pragma once

#include "tests/unit/protocol/conversation.h"
#include "tests/unit/unit.h"

void expect_bytes(struct parser parser, struct word sent, struct word answered);

/* The same for text, where "~" stands for CRLF and "{N}" for N letters. */
void expect_with(struct parser parser, const char *sent, const char *answered);

static inline void expect(const char *sent, const char *answered) {
    expect_with((struct parser){0}, sent, answered);
}

/* What the first request of `sent` is answered with if its result has this status. */
void expect_failure(struct word sent, enum status status, struct word answered);
