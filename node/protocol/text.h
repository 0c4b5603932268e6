/* Lines, and the classic text commands that reach the store. Private to this folder. */
#pragma once

#include "node/protocol/syntax.h"

bool text_parse(struct parse *parse);

/* The next key of a multiget whose line text_parse has checked. */
void text_take_key(struct parser *parser, struct input *input, struct request *request,
                   struct reply_format *format);

void text_print_get(const struct reply_format *format, const struct request *request,
                    const struct result *result, struct outbox *outbox);
void text_print_status(const struct reply_format *format, const struct request *request,
                       const struct result *result, struct buffer *out);
