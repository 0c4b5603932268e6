/* Each type of option: from text to its field, and back. */
#include "base/text.h"
#include "node/options/table.h"
#include "node/protocol/protocol.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

/* clang-format off */
#define SIZE_UNITS                                                                                 \
    {"kib", KIB}, {"ki", KIB}, {"kb", KIB}, {"k", KIB},                                            \
    {"mib", MIB}, {"mi", MIB}, {"mb", MIB}, {"m", MIB},                                            \
    {"gib", GIB}, {"gi", GIB}, {"gb", GIB}, {"g", GIB},                                            \
    {"tib", TIB}, {"ti", TIB}, {"tb", TIB}, {"t", TIB}
/* clang-format on */

/* More seconds than this, with no unit, were probably meant as milliseconds. */
enum { MOST_BARE_MS = 60000 };

struct unit {
    const char *suffix;
    uint64_t scale;
};

/* The first unit is that of a bare number. The rest rise. */
static const struct quantity {
    const char *noun;
    struct unit units[18];
} quantities[] = {
    [OPTION_COUNTED] = {"a number", {{"", 1}}},
    [OPTION_NUMBER] = {"a number", {{"", 1}}},
    [OPTION_OCTAL] = {"an octal number", {{"", 1}}},
    [OPTION_PERCENT] = {"a whole percentage", {{"", 1}, {"%", 1}}},
    [OPTION_BYTES] = {"a size", {{"", 1}, SIZE_UNITS}},
    [OPTION_MEGABYTES] = {"a size", {{"", MIB}, SIZE_UNITS}},
    [OPTION_SECONDS] = {"a time", {{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}}},
    [OPTION_MILLISECONDS] = {"a time", {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}}},
};

static const struct {
    const char *name, *setting;
} dialects[] = {
    [DIALECT_ANY] = {"auto", "auto-negotiate"},
    [DIALECT_TEXT] = {"ascii", "ascii"},
    [DIALECT_BINARY] = {"binary", "binary"},
};

char *text_copy_trimmed(const char *text, size_t size) {
    for (; size && isspace((uint8_t)*text); size--) text++;
    while (size && isspace((uint8_t)text[size - 1])) size--;
    return memcpy(must_calloc(size + 1, 1), text, size);
}

static void *field_of(const struct options *options, const struct option_row *row) {
    return (char *)options + row->offset;
}

static uint64_t get_number(const struct options *options, const struct option_row *row) {
    const void *field = field_of(options, row);
    return row->size == sizeof(uint64_t) ? *(const uint64_t *)field : *(const uint32_t *)field;
}

static void set_number(struct options *options, const struct option_row *row, uint64_t number) {
    void *field = field_of(options, row);
    if (row->size == sizeof(uint64_t))
        *(uint64_t *)field = number;
    else
        *(uint32_t *)field = (uint32_t)number;
}

/* A fraction is allowed where the result is whole, as in 1.5g or 0.25s. */
static bool read_quantity(const struct option_row *row, const char *text, uint64_t *number) {
    if (!isdigit((uint8_t)*text)) return false;
    char *end = NULL;
    errno = 0;
    uint64_t digits = strtoull(text, &end, row->type == OPTION_OCTAL ? 8 : 10);
    uint64_t divisor = 1;
    if (*end == '.' && row->type != OPTION_OCTAL)
        for (end++; isdigit((uint8_t)*end) && digits < UINT32_MAX && divisor < 1000000; end++) {
            digits = digits * 10 + (uint64_t)(*end - '0');
            divisor *= 10;
        }
    end += strspn(end, " ");
    for (const struct unit *unit = quantities[row->type].units; unit->suffix; unit++) {
        if (strcasecmp(end, unit->suffix) != 0) continue;
        if (errno || __builtin_mul_overflow(digits, unit->scale, number)) return false;
        bool is_whole = *number % divisor == 0 || unit->scale >= KIB;
        *number /= divisor;
        return is_whole;
    }
    return false;
}

bool text_read_bytes(const char *text, uint64_t *bytes) {
    return read_quantity(&(struct option_row){.type = OPTION_BYTES}, text, bytes);
}

struct quantity_text {
    char text[32];
};

static struct quantity_text format_quantity(const struct option_row *row, uint64_t number) {
    const struct unit *best = quantities[row->type].units;
    for (const struct unit *unit = best; number && unit->suffix; unit++)
        if (number % unit->scale == 0) best = unit;
    struct quantity_text out;
    (void)snprintf(out.text, sizeof out.text,
                   row->type == OPTION_OCTAL ? "%" PRIo64 "%s" : "%" PRIu64 "%s",
                   number / best->scale, best->suffix);
    return out;
}

static bool set_quantity(struct options *options, const struct option_row *row, const char *text,
                         struct failure *failure) {
    uint64_t number = 0;
    bool is_read = read_quantity(row, text, &number);
    bool is_bare = !text[strspn(text, "0123456789.")];
    if (is_read && is_bare && row->type == OPTION_MILLISECONDS && number > MOST_BARE_MS)
        return failure_set(failure, "needs a unit above %d: write %sms or %ss", MOST_BARE_MS / 1000,
                           text, text);
    if (!is_read || number < row->least || number > row->most)
        return failure_set(failure, "takes %s from %s to %s, not '%s'", quantities[row->type].noun,
                           format_quantity(row, row->least).text,
                           format_quantity(row, row->most).text, text);
    set_number(options, row, number);
    return true;
}

static bool read_switch(const char *text, bool *on) {
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) != 0) continue;
        *on = i % 2;
        return true;
    }
    return false;
}

static bool set_text(char **field, const struct option_row *row, const char *text,
                     struct failure *failure) {
    size_t size = strlen(text);
    if (!size) return failure_set(failure, "needs a value");
    if (row->most && size > row->most)
        return failure_set(failure, "takes at most %" PRIu64 " byte%s", row->most,
                           row->most == 1 ? "" : "s");
    for (size_t i = 0; i < size; i++)
        if (text_control_size(text + i))
            return failure_set(failure, "cannot hold a control character");
    free(*field);
    *field = text_copy_trimmed(text, size);
    return true;
}

static char **grow_list(struct text_list *list) {
    list->items = must_realloc(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count] = NULL;
    return &list->items[list->count++];
}

static bool add_to_list(struct text_list *list, const char *text, struct failure *failure) {
    static const char separators[] = ",; \t\r\n";
    size_t before = list->count;
    while (*(text += strspn(text, separators))) {
        size_t size = strcspn(text, separators);
        *grow_list(list) = text_copy_trimmed(text, size);
        text += size;
    }
    return list->count > before || failure_set(failure, "needs an address");
}

static bool set_dialect(uint32_t *field, const char *text, struct failure *failure) {
    for (*field = 0; *field < COUNT_OF(dialects); ++*field)
        if (strcasecmp(text, dialects[*field].name) == 0) return true;
    return failure_set(failure, "takes auto, ascii or binary, not '%s'", text);
}

static bool set_hash_tag(struct hash_tag *field, const char *text, struct failure *failure) {
    *field = (struct hash_tag){0};
    if (strcmp(text, "none") == 0) return true;
    if (!isgraph((uint8_t)text[0]) || (text[1] && (!isgraph((uint8_t)text[1]) || text[2])))
        return failure_set(failure, "takes one or two ASCII characters, such as {}, not '%s'",
                           text);
    *field = (struct hash_tag){text[0], text[1]};
    return true;
}

bool option_set(struct options *options, const struct option_row *row, const char *text,
                struct failure *failure) {
    void *field = field_of(options, row);
    bool on = false;
    switch (row->type) {
    case OPTION_SWITCH:
    case OPTION_OFF_SWITCH:
        return read_switch(text, field) || failure_set(failure, "takes yes or no, not '%s'", text);
    case OPTION_COUNTED:
        if (!read_switch(text, &on)) return set_quantity(options, row, text, failure);
        set_number(options, row, get_number(options, row) + on);
        return true;
    case OPTION_TEXT:
        return set_text(field, row, text, failure);
    case OPTION_LIST:
        return add_to_list(field, text, failure);
    case OPTION_REPEATED:
        return set_text(grow_list(field), row, text, failure);
    case OPTION_DIALECT:
        return set_dialect(field, text, failure);
    case OPTION_HASH_TAG:
        return set_hash_tag(field, text, failure);
    case OPTION_ONLY_OFF:
    case OPTION_REFUSED:
        return (row->type == OPTION_ONLY_OFF && strcmp(text, "0") == 0) ||
               failure_set(failure, "is not supported: %s", row->help);
    default:
        return set_quantity(options, row, text, failure);
    }
}

void option_clear(struct options *options, const struct option_row *row) {
    void *field = field_of(options, row);
    if (row->type == OPTION_TEXT) free(*(char **)field);
    if (row->type == OPTION_LIST || row->type == OPTION_REPEATED) {
        struct text_list *list = field;
        for (size_t i = 0; i < list->count; i++) free(list->items[i]);
        free(list->items);
    }
    memset(field, 0, row->size);
}

/* In memcached's words, where it has the setting. */
static void format_setting(const struct options *options, const struct option_row *row,
                           struct buffer *out) {
    const void *field = field_of(options, row);
    const struct text_list *list = field;
    const struct hash_tag *tag = field;
    switch (row->type) {
    case OPTION_SWITCH:
        buffer_printf(out, *(const bool *)field ? "yes" : "no");
        break;
    case OPTION_OFF_SWITCH:
        if (row->letter == 'M')
            buffer_printf(out, *(const bool *)field ? "off" : "on");
        else
            buffer_printf(out, *(const bool *)field ? "no" : "yes");
        break;
    case OPTION_TEXT:
        buffer_printf(out, "%s", *(char *const *)field ? *(char *const *)field : "NULL");
        break;
    case OPTION_LIST:
    case OPTION_REPEATED:
        buffer_printf(out, "%s", list->count ? list->items[0] : "NULL");
        for (size_t i = 1; i < list->count; i++) buffer_printf(out, ",%s", list->items[i]);
        break;
    case OPTION_DIALECT:
        buffer_printf(out, "%s", dialects[get_number(options, row)].setting);
        break;
    case OPTION_HASH_TAG:
        buffer_printf(out, "%s", tag->open ? (char[]){tag->open, tag->close, 0} : "none");
        break;
    case OPTION_OCTAL:
        buffer_printf(out, "%" PRIo64, get_number(options, row));
        break;
    case OPTION_MILLISECONDS:
        buffer_printf(out, "%g", (double)get_number(options, row) / 1000);
        break;
    default:
        buffer_printf(out, "%" PRIu64, get_number(options, row));
    }
}

void options_list_settings(const struct options *options,
                           void (*visit)(void *context, const char *name, const char *value),
                           void *context) {
    struct buffer value = {0};
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (!row->size && !row->constant) continue;
        /* Some clients read the limit on values, which a gateway has from its cluster. */
        if (options->gateway && option_is_node_only(row) && row->letter != 'I') continue;
        buffer_clear(&value);
        if (!row->constant) format_setting(options, row, &value);
        char name[64];
        (void)snprintf(name, sizeof name, "%s", row->setting ? row->setting : row->name);
        for (char *dash = name; (dash = strchr(dash, '-'));) *dash = '_';
        visit(context, name, row->constant ? row->constant : buffer_data(&value));
    }
    buffer_free(&value);
}
