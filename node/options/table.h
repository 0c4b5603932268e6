/* Every option, as one row that feeds the parser, the help, `stats settings` and the manual. */
#pragma once

#include "node/options/options.h"
#include "node/system/failure.h"

enum option_type {
    OPTION_HEADING, /* starts a group of rows, and has only `help` */

    /* These take no argument on the command line, unless the row names one. */
    OPTION_SWITCH,
    OPTION_OFF_SWITCH, /* a switch that `stats settings` shows the opposite of */
    OPTION_COUNTED,    /* each use adds one */
    OPTION_HELP,
    OPTION_VERSION,

    OPTION_NUMBER,
    OPTION_OCTAL,
    OPTION_PERCENT,
    OPTION_BYTES,        /* with k, m, g or t */
    OPTION_MEGABYTES,    /* the same, but a bare number is megabytes; kept in bytes */
    OPTION_SECONDS,      /* with s, m, h or d; a bare number is seconds */
    OPTION_MILLISECONDS, /* with ms, s or m; a bare number is seconds, up to 60 */
    OPTION_TEXT,         /* `most`, if set, limits its bytes */
    OPTION_LIST,
    OPTION_REPEATED, /* a list to which each use adds its whole text */
    OPTION_DIALECT,
    OPTION_HASH_TAG,
    OPTION_EXTENDED, /* -o: a list of the rows marked `is_extended` */

    /* These keep nothing. */
    OPTION_IGNORED,
    OPTION_REFUSED,  /* `help` says why */
    OPTION_ONLY_OFF, /* refused unless it is 0 */
};

struct option_row {
    const char *name;
    char letter; /* or 0 */
    enum option_type type;
    const char *argument; /* its name in the help; NULL if it takes none */
    const char *initial;  /* the default, as it would be typed */
    const char *help;
    size_t offset, size; /* in struct options */
    uint64_t least, most;
    bool is_extended;
    bool is_node_only;    /* a gateway refuses it; of a heading: every row under it */
    const char *setting;  /* memcached's name in `stats settings`, if it is not `name` */
    const char *constant; /* shown there by a row that keeps nothing */
    const char *computed; /* describes a default that has no `initial` */
};

extern const struct option_row option_rows[];
extern const size_t option_row_count;

/* memcached's -o names that have no effect here, between spaces. */
extern const char option_ignored_extras[];

bool option_is_node_only(const struct option_row *row);

/* Parses `text` into the row's field. A list is added to. `text` has no surrounding spaces. */
bool option_set(struct options *options, const struct option_row *row, const char *text,
                struct failure *failure);

/* Frees what the row's field owns, and zeroes it. */
void option_clear(struct options *options, const struct option_row *row);

/* Calls `visit` for each line of `stats settings`. */
void options_list_settings(const struct options *options,
                           void (*visit)(void *context, const char *name, const char *value),
                           void *context);

/* A copy on the heap, without surrounding white space. */
char *text_copy_trimmed(const char *text, size_t size);

/* A size with k, m, g or t; a bare number is bytes. */
bool text_read_bytes(const char *text, uint64_t *bytes);
