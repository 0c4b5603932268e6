/* Who may log in (-Y, -S). Accounts never change, so any thread may check a login. */
#pragma once

#include "node/protocol/protocol.h"
#include "node/system/failure.h"

struct accounts;

/* Reads lines of `user:password`, less any blanks around either. Empty lines and those that start
 * with # are ignored. NULL is a failure, whose text never quotes the file. */
struct accounts *accounts_load(const char *path, struct failure *failure);
void accounts_destroy(struct accounts *accounts); /* NULL is allowed */

/* How long it takes says nothing about how near the login was. */
bool accounts_allow(const struct accounts *accounts, struct word user, struct word password);
