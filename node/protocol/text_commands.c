#include "node/protocol/text_commands.h"

static struct word last_word(struct word text) {
    struct word last = {text.data, 0};
    for (struct word word; (word = take_word(&text)).size;) last = word;
    return last;
}

static void honour_noreply(struct parse *parse) {
    if (word_is(last_word(parse->rest), "noreply")) parse->format->traits |= FORMAT_QUIET;
}

static bool hang_up(struct parse *parse) {
    parse->format->traits = FORMAT_CLOSES;
    return parse_reply(parse, "");
}

static bool refuse_tuning(struct parse *parse) {
    honour_noreply(parse);
    return parse_reply(parse, "CLIENT_ERROR not supported by warmring\r\n");
}

static bool parse_verbosity(struct parse *parse) {
    struct word words[2];
    struct word rest = parse->rest;
    size_t count = take_words(&rest, words, COUNT_OF(words));
    if (count < 1 || count > 2) return parse_reply(parse, UNKNOWN_COMMAND);
    honour_noreply(parse);
    if (!read_flags(words[0], &parse->format->number)) return parse_reply(parse, BAD_FORMAT);
    return parse_hand_over(parse, COMMAND_VERBOSITY, parse->rest);
}

static bool parse_crawler(struct parse *parse) {
    struct word words[2];
    struct word rest = parse->rest;
    if (take_words(&rest, words, COUNT_OF(words)) == 2) {
        if (word_is(words[0], "metadump"))
            return parse_hand_over(parse, COMMAND_METADUMP, words[1]);
        if (word_is(words[0], "mgdump")) return parse_hand_over(parse, COMMAND_MGDUMP, words[1]);
    }
    return refuse_tuning(parse);
}

static bool parse_config(struct parse *parse) {
    struct word words[2];
    if (take_words(&parse->rest, words, COUNT_OF(words)) == 2 && word_is(words[0], "get") &&
        word_is(words[1], "cluster"))
        return parse_hand_over(parse, COMMAND_CONFIG, parse->rest);
    return parse_reply(parse, UNKNOWN_COMMAND);
}

static bool parse_shutdown(struct parse *parse) {
    struct word mode = take_word(&parse->rest);
    if (mode.size && !word_is(mode, "graceful"))
        return parse_reply(parse, "CLIENT_ERROR invalid shutdown mode\r\n");
    return parse_hand_over(parse, COMMAND_SHUTDOWN, mode);
}

bool text_parse_command(struct parse *parse, struct word name) {
    if (word_is(name, "quit")) return hang_up(parse);
    if (word_is(name, "version")) return parse_reply(parse, "VERSION " PROTOCOL_VERSION "\r\n");
    if (word_is(name, "stats")) return parse_hand_over(parse, COMMAND_STATS, parse->rest);
    if (word_is(name, "verbosity")) return parse_verbosity(parse);
    if (word_is(name, "lru_crawler")) return parse_crawler(parse);
    if (word_is(name, "config")) return parse_config(parse);
    if (word_is(name, "shutdown")) return parse_shutdown(parse);
    if (word_is(name, "refresh_certs")) {
        honour_noreply(parse);
        return parse_hand_over(parse, COMMAND_REFRESH_CERTS, parse->rest);
    }
    if (word_is(name, "slabs") || word_is(name, "lru") || word_is(name, "cache_memlimit") ||
        word_is(name, "watch"))
        return refuse_tuning(parse);

    /* A browser can be made to post commands to this port, after a request line. */
    struct word last = last_word(parse->rest);
    last.size = MIN_OF(last.size, strlen("HTTP/"));
    return word_is(last, "HTTP/") ? hang_up(parse) : parse_reply(parse, UNKNOWN_COMMAND);
}

/* A login is a `set` of any key to "user password". */
bool text_parse_login(struct parse *parse, struct word name) {
    struct word words[4];
    uint32_t size = 0;
    if (!word_is(name, "set") || take_words(&parse->rest, words, COUNT_OF(words)) < 4 ||
        !read_value_size(words[3], &size))
        return parse_reply(parse, "CLIENT_ERROR unauthenticated\r\n");
    if (size > LOGIN_MAX_BYTES) {
        parse->parser->skip_bytes = size + 2;
        return parse_reply(parse, "CLIENT_ERROR unauthenticated\r\n");
    }
    if (!parse_has_value(parse, size)) return false;
    struct word login = {parse->input->at, size};
    bool ends_well = parse_take_value(parse, size);
    parse_reply(parse, "CLIENT_ERROR bad command line termination\r\n");
    return !ends_well || parse_hand_over(parse, COMMAND_LOGIN, login);
}
