/* What the command-line tool and a node say to move items in bulk. Each is a map (base/fields.h): a
 * request is the body of an ADMIN_TRANSFER, and a reply is its whole answer.
 *
 * Items are as in item_format.h. A run of them that is too long for one message is a parcel, which
 * the node keeps under the tool's `parcel_id` while it travels in pieces. */
#pragma once

#include "base/blob.h"
#include "base/fields.h"

enum { UPLOAD_PIECE_BYTES = 60 << 10, DOWNLOAD_PIECE_BYTES = 1 << 20 };

enum { CALLS_PER_TOOL = 8 }; /* under way at one node, at most */

/* These are wire numbers. */
enum transfer_kind {
    TRANSFER_MAP = 0,    /* gives a copy_map.h */
    TRANSFER_SCAN = 1,   /* gives the next items of one copy, and the cursor after them */
    TRANSFER_FETCH = 2,  /* gives more of those, from `offset` */
    TRANSFER_UPLOAD = 3, /* a piece of the items of one of the next three, but not their last */
    TRANSFER_ADD = 4,
    TRANSFER_IMPORT = 5,
    TRANSFER_DELETE = 6,
    TRANSFER_IMPORT_STEP = 7,
    TRANSFER_SURVEY = 8, /* gives samples.h */
    TRANSFER_LAST = TRANSFER_SURVEY,
};

/* Fields that the kind does not use are zero. */
struct transfer_request {
    enum transfer_kind kind;
    uint64_t parcel_id;
    uint32_t offset; /* in the parcel */
    struct value items;
    uint32_t elapsed_ms; /* since their lifetimes were counted */
    uint32_t step;       /* enum import_step */

    /* For a scan. A cursor means something only to the copy that gave it. */
    uint64_t boot_id, cursor;
    uint32_t vnode, replica_epoch;
    struct value prefix;
    bool keys_only; /* every visible item, with no value; otherwise every plain one */
};

/* What became of a write. These are wire numbers. */
enum item_fate {
    FATE_DONE = 0,
    FATE_PRESENT = 1,    /* an add found the key there */
    FATE_ABSENT = 2,     /* a delete did not */
    FATE_EXPIRED = 3,    /* less than a second was left */
    FATE_CHANGED = 4,    /* since the import began; for IMPORT_ASK, it has */
    FATE_NOTES_LOST = 5, /* so nobody knows whether it changed */
    FATE_TOO_LARGE = 6,
    FATE_NO_ROOM = 7,
    FATE_UNKNOWN = 8, /* the cluster gave no answer in time */
    FATE_COUNT,
};

/* These are wire numbers. */
enum transfer_verdict {
    TRANSFER_DONE = 0,
    TRANSFER_AGAIN = 1,     /* the node is busy, or has no such copy or parcel now */
    TRANSFER_FORBIDDEN = 2, /* by -X */
    TRANSFER_INVALID = 3,
};

struct transfer_reply {
    enum transfer_verdict verdict;
    struct value bytes;
    uint32_t total_bytes; /* of the parcel that `bytes` is a piece of */
    uint64_t cursor;
    uint32_t fates[FATE_COUNT];
};

/* The bytes may hold anything, and what is decoded points into them. */
void transfer_request_put(struct buffer *out, const struct transfer_request *request);
bool transfer_request_decode(const void *data, size_t size, struct transfer_request *request);
void transfer_reply_put(struct buffer *out, const struct transfer_reply *reply);
bool transfer_reply_decode(const void *data, size_t size, struct transfer_reply *reply);
