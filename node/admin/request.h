/* What the command-line tool asks of a node. Every answer is a JSON object, which has only an
 * `error` if the request was refused. */
#pragma once

#include "ring/agent.h"

enum admin_request_kind {
    ADMIN_STATUS, /* the report, with every node's stats */
    ADMIN_VIEW,   /* the report at once, with no stats */
    ADMIN_LOCATE,
    ADMIN_COMMAND,
};

/* Fields that the kind does not use are zero. */
struct admin_request {
    enum admin_request_kind kind;
    const char *key;
    size_t key_size;
    struct admin_command command;
};

void admin_request_put(struct buffer *buffer, const struct admin_request *request);

/* False if it is ill formed. The key points into `data`. */
bool admin_request_decode(const void *data, size_t size, struct admin_request *request);
