/* Values like those that applications cache. Each follows from its kind and its number. */
#pragma once

#include <stdint.h>

enum value_kind {
    VALUE_SESSION, /* JSON, about 150 bytes */
    VALUE_ROW,     /* binary fields, about 350 bytes */
    VALUE_ORDER,   /* XML, about 900 bytes */
    VALUE_EVENTS,  /* lines of a log, about 900 bytes */
    VALUE_PAGE,    /* HTML, 4 to 40 KB */
    VALUE_RANDOM,  /* 700 bytes */
};

enum { VALUE_MAX_BYTES = 48 << 10, SECRET_BYTES = 32 };

/* Hexadecimal digits. Every value but a random one has the secret of its number. */
void values_make_secret(uint32_t number, char secret[SECRET_BYTES + 1]);

/* Returns the size. A NUL follows. */
uint32_t values_make(enum value_kind kind, uint32_t number, char to[VALUE_MAX_BYTES]);
