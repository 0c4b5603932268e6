#include "node/client/accounts.h"

#include "node/disk/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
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

static struct word trim(const char *at, const char *end) {
    while (at < end && isblank((uint8_t)*at)) at++;
    while (at < end && isblank((uint8_t)end[-1])) end--;
    return (struct word){at, (size_t)(end - at)};
}

/* False if the line is malformed. */
static bool add_line(struct accounts *accounts, struct word line) {
    if (!line.size || line.data[0] == '#') return true;
    const char *colon = memchr(line.data, ':', line.size);
    if (!colon) return false;
    struct word user = trim(line.data, colon);
    struct word password = trim(colon + 1, line.data + line.size);
    if (!user.size || !password.size) return false;
    accounts->all = must_realloc(accounts->all, accounts->count + 1, sizeof *accounts->all);
    accounts->all[accounts->count++] = account_of(user, password);
    return true;
}

static bool add_lines(struct accounts *accounts, struct buffer *file, const char *path,
                      struct failure *failure) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    buffer_append(file, "", 1);
    const char *at = buffer_data(file);
    if (strlen(at) + 1 < buffer_size(file))
        return failure_set(failure, "%s has a NUL byte; save it as UTF-8 text", path);
    if (strncmp(at, byte_order_mark, 3) == 0) at += 3;
    for (size_t number = 1; *at; number++) {
        const char *end = at + strcspn(at, "\r\n");
        if (!add_line(accounts, trim(at, end)))
            return failure_set(failure, "line %zu of %s is not user:password", number, path);
        at = end + (*end == '\r');
        at += *at == '\n';
    }
    return accounts->count || failure_set(failure, "%s has no user:password line", path);
}

struct accounts *accounts_load(const char *path, struct failure *failure) {
    struct accounts *accounts = must_calloc(1, sizeof *accounts);
    struct buffer file = {0};
    bool ok =
        file_read(AT_FDCWD, path, FILE_MAX_BYTES, &file)
            ? add_lines(accounts, &file, path, failure)
            : failure_set(failure, "cannot read the accounts in %s: %s", path, strerror(errno));
    if (file.memory) OPENSSL_cleanse(file.memory, file.end);
    buffer_free(&file);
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
