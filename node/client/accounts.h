/* Who may log in (-Y, -S). Accounts never change, so any thread may check a login. */
#pragma once

#include "node/protocol/protocol.h"
#include "node/system/failure.h"

struct accounts;

/* Reads lines of `user:password`, less any blanks around either. Empty lines and those that start
 * with # are ignored. NULL is a failure, whose text never quotes the file.
 *
 * With `is_sasl` it is read as memcached's SASL file is: `user@HOSTNAME`, for this host, is also
 * `user`, and any further colon may end the password. */
struct accounts *accounts_load(const char *path, bool is_sasl, struct failure *failure);
void accounts_destroy(struct accounts *accounts); /* NULL is allowed */

/* The user's name, which lasts as long as the accounts do; NULL if the login is wrong. How long it
 * takes says nothing about how near the login was. */
const char *accounts_find(const struct accounts *accounts, struct word user, struct word password);
