#include "node/import/old_reply.h"

#include <openssl/crypto.h>
#include <string.h>

/* memcached's largest -I. */
enum { MOST_VALUE_BYTES = 1 << 30 };

struct span {
    const char *data;
    size_t size;
};

static struct span take_word(struct span *rest) {
    const char *space = memchr(rest->data, ' ', rest->size);
    struct span word = {rest->data, space ? (size_t)(space - rest->data) : rest->size};
    size_t used = word.size + (space != NULL);
    *rest = (struct span){rest->data + used, rest->size - used};
    return word;
}

static bool take_prefix(struct span *word, const char *prefix) {
    size_t size = strlen(prefix);
    if (word->size < size || memcmp(word->data, prefix, size) != 0) return false;
    *word = (struct span){word->data + size, word->size - size};
    return true;
}

static bool read_number(struct span word, uint32_t most, uint32_t *number) {
    uint64_t value = 0;
    for (size_t i = 0; i < word.size; i++) {
        if (word.data[i] < '0' || word.data[i] > '9') return false;
        value = value * 10 + (uint64_t)(word.data[i] - '0');
        if (value > most) return false;
    }
    *number = (uint32_t)value;
    return word.size > 0;
}

bool old_reply_read_key(const char *line, size_t size, struct old_key *key) {
    struct span word = take_word(&(struct span){line, size});
    if (!take_prefix(&word, "key=")) return false;
    key->size = 0;
    for (size_t i = 0; i < word.size; i++) {
        int byte = (uint8_t)word.data[i];
        if (byte == '%') {
            if (word.size - i < 3) return false;
            int high = OPENSSL_hexchar2int((uint8_t)word.data[++i]);
            int low = OPENSSL_hexchar2int((uint8_t)word.data[++i]);
            if (high < 0 || low < 0) return false;
            byte = high * 16 + low;
        }
        if (key->size == KEY_MAX_BYTES) return false;
        key->data[key->size++] = (char)byte;
    }
    return key->size > 0;
}

/* memcached prints a lifetime that has just ended as a huge or negative number. */
static int64_t read_lifetime(struct span word) {
    uint32_t ttl_s = 0;
    if (word.size == 2 && take_prefix(&word, "-1")) return -1;
    return read_number(word, INT32_MAX, &ttl_s) ? ttl_s : 0;
}

bool old_reply_read_item(const char *line, size_t size, struct old_item *item) {
    struct span rest = {line, size};
    struct span code = take_word(&rest);
    *item = (struct old_item){.is_plain = true};
    if (code.size != 2) return false;
    if (take_prefix(&code, "EN")) return true;
    item->is_hit = true;
    if (!take_prefix(&code, "VA") || !read_number(take_word(&rest), MOST_VALUE_BYTES, &item->size))
        return false;
    bool has_flags = false;
    while (rest.size) {
        struct span word = take_word(&rest);
        if (take_prefix(&word, "f"))
            has_flags = read_number(word, UINT32_MAX, &item->flags);
        else if (take_prefix(&word, "t"))
            item->ttl_s = read_lifetime(word);
        else if (take_prefix(&word, "X") ||
                 (!item->size && (take_prefix(&word, "W") || take_prefix(&word, "Z"))))
            item->is_plain = false;
    }
    return has_flags;
}
