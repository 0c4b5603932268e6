/* What the fuzzers of the three client protocols share. */
#pragma once

#include "tests/unit/protocol/conversation.h"

/* The first byte picks the server's settings and how the rest is split; the rest is what a client
 * sends. Whole or split, it must get the same answer. */
void client_fuzz_run(enum dialect dialect, const uint8_t *data, size_t size);

/* Adds what a client sends as a seed, both for a server with logins and for one without. */
void client_fuzz_add_seed(struct word sent);
