/* The body of a question, from the command-line tool or from another node: a map (base/fields.h).
 *
 * The answer is a JSON object, which has only an `error` if the request was refused or is not
 * understood. Its readers ignore names that they do not know, and do without those that they miss.
 */
#pragma once

#include "ring/control/status.h"

/* These are wire numbers. */
enum admin_request_kind {
    ADMIN_STATUS = 0, /* the report, with every node's stats */
    ADMIN_VIEW = 1,   /* the report at once, with no stats */
    ADMIN_LOCATE = 2,
    ADMIN_COMMAND = 3,
    ADMIN_NODE_STATS = 4, /* between nodes; its answer is not JSON but that of stats_put */
    ADMIN_FORECAST = 5,   /* what would not fit if `command` were given */
    ADMIN_TRANSFER = 6,   /* `body` and the answer are as in node/transfer/transfer_message.h */
    ADMIN_LAST_REQUEST = ADMIN_TRANSFER,
};

/* Fields that the kind does not use are zero. */
struct admin_request {
    enum admin_request_kind kind;
    const char *key;
    size_t key_size;
    struct admin_command command;
    const char *body;
    size_t body_size;
};

void admin_request_put(struct buffer *buffer, const struct admin_request *request);

/* False if it is ill formed, or asks for what only a later release does. The key and body point
 * into `data`. */
bool admin_request_decode(const void *data, size_t size, struct admin_request *request);
