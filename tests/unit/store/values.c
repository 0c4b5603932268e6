#include "tests/unit/store/values.h"

#include "tests/unit/store/cache.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct value_maker {
    struct random random;
    char secret[SECRET_BYTES + 1];
    char *start, *end;
};

__attribute__((format(printf, 2, 3))) static void print(struct value_maker *maker,
                                                        const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    maker->end += vsnprintf(maker->end, (size_t)(maker->start + VALUE_MAX_BYTES - maker->end),
                            format, arguments);
    va_end(arguments);
}

static uint32_t below(struct value_maker *maker, uint32_t bound) {
    return random_below(&maker->random, bound);
}

static const char *word(struct value_maker *maker) {
    static const char *const words[] = {
        "amber",  "basket", "copper", "drawer",  "engine", "feather", "garden",  "harbour",
        "island", "jacket", "kettle", "lantern", "meadow", "needle",  "orchard", "pepper"};
    return words[below(maker, COUNT_OF(words))];
}

static void make_session(struct value_maker *maker) {
    print(maker, "{\"account\":%" PRIu32 ",\"token\":\"%s\",", below(maker, 1000000),
          maker->secret);
    print(
        maker,
        "\"language\":\"en-GB\",\"roles\":[\"reader\",\"%s\"],\"remember_me\":true,\"basket\":[]}",
        word(maker));
}

static void make_row(struct value_maker *maker) {
    for (char field = 1; field <= 20; field++) {
        uint64_t number = below(maker, field % 4 ? 4 : 60000);
        print(maker, "%c\x06%.6s\x08", field, word(maker));
        maker->end = mempcpy(maker->end, &number, sizeof number);
    }
    print(maker, "\x15\x20%s", maker->secret);
}

static void make_order(struct value_maker *maker) {
    print(maker, "<?xml version=\"1.0\"?><order xmlns=\"urn:example:orders\" card=\"%s\">",
          maker->secret);
    for (uint32_t lines = 4 + below(maker, 6); lines; lines--) {
        print(maker, "<line><article>%s</article><quantity unit=\"piece\">", word(maker));
        print(maker, "%" PRIu32 "</quantity><price currency=\"EUR\">9.90</price></line>",
              below(maker, 20));
    }
    print(maker, "<delivery method=\"parcel\" signature_required=\"false\"/></order>");
}

static void make_events(struct value_maker *maker) {
    static const char *const events[] = {"connection accepted from the load balancer",
                                         "password checked against the directory",
                                         "profile picture resized for a small screen",
                                         "newsletter subscription renewed by its owner",
                                         "search index queried, with spelling corrected",
                                         "invoice rendered and put into the outbox"};
    print(maker, "trace=%s\n", maker->secret);
    for (uint32_t lines = 8 + below(maker, 6); lines; lines--) {
        print(maker, "level=info took=%" PRIu32 "ms ", below(maker, 300));
        print(maker, "message=\"%s\"\n", events[below(maker, COUNT_OF(events))]);
    }
}

static void make_page(struct value_maker *maker) {
    print(maker, "<form><input type=\"hidden\" name=\"csrf\" value=\"%s\"></form><ul>",
          maker->secret);
    for (uint32_t rows = 60 + below(maker, 540); rows; rows--) {
        print(maker, "<li class=\"result\"><a href=\"/articles/%" PRIu32 "\">",
              below(maker, 100000));
        print(maker, "%s</a></li>\n", word(maker));
    }
}

static void make_random(struct value_maker *maker) {
    fill_with_pattern(maker->end, 700, random_next(&maker->random));
    maker->end += 700;
}

void values_make_secret(uint32_t number, char secret[SECRET_BYTES + 1]) {
    struct random random = {~(uint64_t)number};
    random.state = random_next(&random);
    uint64_t first = random_next(&random);
    (void)snprintf(secret, SECRET_BYTES + 1, "%016" PRIx64 "%016" PRIx64, first,
                   random_next(&random));
}

uint32_t values_make(enum value_kind kind, uint32_t number, char to[VALUE_MAX_BYTES]) {
    static void (*const makers[])(struct value_maker *) = {make_session, make_row,  make_order,
                                                           make_events,  make_page, make_random};
    struct value_maker maker = {.random = {number}, .start = to, .end = to};
    values_make_secret(number, maker.secret);
    makers[kind](&maker);
    *maker.end = 0;
    return (uint32_t)(maker.end - to);
}
