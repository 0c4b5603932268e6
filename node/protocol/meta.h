/* The meta commands. Private to this folder. */
#pragma once

#include "node/protocol/syntax.h"

/* The line's first word is 'm' and `letter`. */
bool meta_parse(struct parse *parse, char letter);

void meta_print(const struct reply_format *format, const struct request *request,
                const struct result *result, struct outbox *outbox);
void meta_print_inspect(const struct reply_format *format, const struct request *request,
                        const struct result *result, struct buffer *out);
