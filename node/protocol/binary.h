/* The binary protocol. Private to this folder. */
#pragma once

#include "node/protocol/syntax.h"

bool binary_parse(struct parse *parse);

void binary_print(const struct reply_format *format, const struct request *request,
                  const struct result *result, struct outbox *outbox);
void binary_print_fixed(const struct reply_format *format, struct buffer *out);
void binary_print_outcome(const struct reply_format *format, bool ok, struct buffer *out);
void binary_print_stat(const struct reply_format *format, struct word name, struct word value,
                       struct buffer *out);
void binary_print_config(const struct reply_format *format, struct word config, struct buffer *out);
