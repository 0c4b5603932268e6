#include "node/client/accounts.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

enum { FILE_MAX_BYTES = 64 << 10 };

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

static bool read_lines(struct accounts *accounts, char *text, const char *path,
                       struct failure *failure) {
    size_t number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        line[strcspn(line, "\r")] = '\0';
        if (!line[strspn(line, " \t")]) continue;
        const char *colon = strchr(line, ':');
        if (!colon || colon == line || !colon[1])
            return failure_set(failure, "line %zu of %s is not user:password", number, path);
        accounts->all = must_realloc(accounts->all, accounts->count + 1, sizeof *accounts->all);
        accounts->all[accounts->count++] = account_of((struct word){line, (size_t)(colon - line)},
                                                      (struct word){colon + 1, strlen(colon + 1)});
    }
    return accounts->count || failure_set(failure, "%s has no user:password line", path);
}

static bool read_file(const char *path, char *text, struct failure *failure) {
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, FILE_MAX_BYTES + 1, file) : 0;
    int error = !file || ferror(file) ? errno : size > FILE_MAX_BYTES ? EFBIG : 0;
    if (file) (void)fclose(file);
    return !error ||
           failure_set(failure, "cannot read the accounts in %s: %s", path, strerror(error));
}

struct accounts *accounts_load(const char *path, struct failure *failure) {
    struct accounts *accounts = must_calloc(1, sizeof *accounts);
    char *text = must_calloc(FILE_MAX_BYTES + 1, 1);
    bool ok = read_file(path, text, failure) && read_lines(accounts, text, path, failure);
    OPENSSL_cleanse(text, FILE_MAX_BYTES + 1);
    free(text);
    if (ok) return accounts;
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
