#include "node/client/accounts.h"

#include "node/disk/secret_file.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

/* Digests are all one size, so they can be compared in constant time. */
struct account {
    uint8_t user[SHA256_DIGEST_LENGTH], password[SHA256_DIGEST_LENGTH];
};

struct accounts {
    struct account *all;
    size_t count;
};

static struct account account_of(struct word user, struct word password) {
    struct account account;
    CHECK(SHA256((const uint8_t *)user.data, user.size, account.user));
    CHECK(SHA256((const uint8_t *)password.data, password.size, account.password));
    return account;
}

static struct word trim(const char *at, const char *end) {
    while (at < end && isblank((uint8_t)*at)) at++;
    while (at < end && isblank((uint8_t)end[-1])) end--;
    return (struct word){at, (size_t)(end - at)};
}

static const char *add_account(void *context, const char *line, size_t size) {
    static const char malformed[] = "is not user:password";
    struct accounts *accounts = context;
    const char *colon = memchr(line, ':', size);
    if (!colon) return malformed;
    struct word user = trim(line, colon);
    struct word password = trim(colon + 1, line + size);
    if (!user.size || !password.size) return malformed;
    accounts->all = must_realloc(accounts->all, accounts->count + 1, sizeof *accounts->all);
    accounts->all[accounts->count++] = account_of(user, password);
    return NULL;
}

struct accounts *accounts_load(const char *path, struct failure *failure) {
    struct accounts *accounts = must_calloc(1, sizeof *accounts);
    struct secret_file file = {path, "the accounts file", "user:password line",
                               "",   add_account,         accounts};
    if (secret_file_read(&file, failure)) return accounts;
    accounts_destroy(accounts);
    return NULL;
}

void accounts_destroy(struct accounts *accounts) {
    if (accounts) free(accounts->all);
    free(accounts);
}

bool accounts_allow(const struct accounts *accounts, struct word user, struct word password) {
    struct account login = account_of(user, password);
    bool found = false;
    for (size_t i = 0; i < accounts->count; i++)
        found |= CRYPTO_memcmp(&accounts->all[i], &login, sizeof login) == 0;
    return found;
}
