#include "node/client/accounts.h"

#include "node/disk/secret_file.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

/* Digests are all one size, so they can be compared in constant time. */
struct login {
    uint8_t user[SHA256_DIGEST_LENGTH], password[SHA256_DIGEST_LENGTH];
};

struct account {
    struct login login;
    char *name;
};

struct accounts {
    struct account *all;
    size_t count;
    bool is_sasl;
};

static struct login login_of(struct word user, struct word password) {
    struct login login;
    CHECK(SHA256((const uint8_t *)user.data, user.size, login.user));
    CHECK(SHA256((const uint8_t *)password.data, password.size, login.password));
    return login;
}

static struct word trim(const char *at, const char *end) {
    while (at < end && isblank((uint8_t)*at)) at++;
    while (at < end && isblank((uint8_t)end[-1])) end--;
    return (struct word){at, (size_t)(end - at)};
}

static void allow(struct accounts *accounts, struct word user, struct word password) {
    char *name = memcpy(must_calloc(user.size + 1, 1), user.data, user.size);
    accounts->all = must_realloc(accounts->all, accounts->count + 1, sizeof *accounts->all);
    accounts->all[accounts->count++] = (struct account){login_of(user, password), name};
}

/* Cyrus SASL adds `@HOSTNAME` to a user who names no realm. Empty unless `user` ends so. */
static struct word without_own_realm(struct word user) {
    char realm[HOST_NAME_MAX + 2] = "@";
    CHECK(gethostname(realm + 1, sizeof realm - 1) == 0);
    size_t size = strlen(realm);
    bool has_it = user.size > size && !strncasecmp(user.data + user.size - size, realm, size);
    return (struct word){user.data, has_it ? user.size - size : 0};
}

static void allow_as_sasl(struct accounts *accounts, struct word user, struct word fields) {
    struct word bare_user = without_own_realm(user);
    for (size_t size = 1; size <= fields.size; size++) {
        if (size < fields.size && fields.data[size] != ':') continue;
        struct word password = trim(fields.data, fields.data + size);
        allow(accounts, user, password);
        if (bare_user.size) allow(accounts, bare_user, password);
    }
}

static const char *add_account(void *context, const char *line, size_t size) {
    static const char malformed[] = "is not user:password";
    struct accounts *accounts = context;
    const char *colon = memchr(line, ':', size);
    if (!colon) return malformed;
    struct word user = trim(line, colon);
    struct word password = trim(colon + 1, line + size);
    if (!user.size || !password.size) return malformed;
    if (accounts->is_sasl)
        allow_as_sasl(accounts, user, password);
    else
        allow(accounts, user, password);
    return NULL;
}

struct accounts *accounts_load(const char *path, bool is_sasl, struct failure *failure) {
    struct accounts *accounts = must_calloc(1, sizeof *accounts);
    accounts->is_sasl = is_sasl;
    struct secret_file file = {path, "the accounts file", "user:password line",
                               "",   add_account,         accounts};
    if (secret_file_read(&file, failure)) return accounts;
    accounts_destroy(accounts);
    return NULL;
}

void accounts_destroy(struct accounts *accounts) {
    if (!accounts) return;
    for (size_t i = 0; i < accounts->count; i++) free(accounts->all[i].name);
    free(accounts->all);
    free(accounts);
}

const char *accounts_find(const struct accounts *accounts, struct word user, struct word password) {
    struct login login = login_of(user, password);
    const char *name = NULL;
    for (size_t i = 0; i < accounts->count; i++)
        if (CRYPTO_memcmp(&accounts->all[i].login, &login, sizeof login) == 0)
            name = accounts->all[i].name;
    return name;
}
