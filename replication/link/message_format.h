/* The numbers and bits of data links' messages, for their writer and their reader.
 *
 * Nothing here may change, or be given a new meaning. */
#pragma once

#include "replication/link/message.h"

enum { MESSAGE_PREFIX_BYTES = 3, MESSAGE_HAS_VALUE = 0x80 };

/* clang-format off */
#define WIRE_OPS(ROW) \
    ROW(OP_GET, 1) ROW(OP_INSPECT, 2) ROW(OP_SET, 3) ROW(OP_ADD, 4) ROW(OP_REPLACE, 5) \
    ROW(OP_APPEND, 6) ROW(OP_PREPEND, 7) ROW(OP_DELETE, 8) ROW(OP_INCR, 9) ROW(OP_DECR, 10) \
    ROW(OP_FLUSH, 11)

#define WIRE_RECORD_KINDS(ROW) \
    ROW(RECORD_DROP, 0) ROW(RECORD_PUT, 1) ROW(RECORD_FILL, 2) ROW(RECORD_AMEND, 3) \
    ROW(RECORD_APPEND, 4) ROW(RECORD_PREPEND, 5)

#define WIRE_STATUSES(ROW) \
    ROW(STATUS_OK, 0) ROW(STATUS_MISS, 1) ROW(STATUS_NOT_STORED, 2) ROW(STATUS_EXISTS, 3) \
    ROW(STATUS_NON_NUMERIC, 4) ROW(STATUS_TOO_LARGE, 5) ROW(STATUS_NO_MEMORY, 6) \
    ROW(STATUS_UNAVAILABLE, 7) ROW(STATUS_NEEDS_WRITE, 8)
/* clang-format on */

/* A reply's status may also be one of these. */
enum { WIRE_RETRY = 16, WIRE_DEFERRED = 17, WIRE_OK_WITH_EXTRAS = 18 };

/* Rows for the table of each direction. */
#define TO_WIRE(name, number) [name] = (number),
#define FROM_WIRE(name, number) [number] = (name),

/* A request's flags. With WIRE_RARE_FIELDS, its rarely used fields are there. */
enum {
    WIRE_AS_WRITE = 1,
    WIRE_IS_LARGE = 2,
    WIRE_IS_FRUGAL = 4,
    WIRE_RARE_FIELDS = 8,
    WIRE_KEEPS_VALUE = 16
};

/* An opening's flags, and a record's. */
enum { WIRE_IS_THROTTLED = 1, WIRE_BEGAN_EMPTY = 2 };
enum { WIRE_IS_LIVE = 1, WIRE_OMITS_VALUE = 2 };

/* The flags of an import's notes. */
enum { WIRE_REPLACES = 1, WIRE_IS_LOST = 2 };

/* A request's options and a result's marks travel as they are. */
_Static_assert(REQUEST_VALUE == 1 && REQUEST_TOUCH == 2 && REQUEST_COMPARE == 4 &&
                   REQUEST_NEW_TOKEN == 8 && REQUEST_VIVIFY == 16 && REQUEST_RECACHE == 32 &&
                   REQUEST_CLAIM == 64 && REQUEST_INVALIDATE == 128 && REQUEST_NO_BUMP == 256 &&
                   REQUEST_EMPTY == 512 && REQUEST_TOMBSTONE == 1024 && REQUEST_IMPORT == 2048 &&
                   REQUEST_LOW_TOKEN == 4096,
               "these are wire numbers");
_Static_assert(RESULT_WON == 1 && RESULT_STALE == 2 && RESULT_CLAIMED == 4 &&
                   RESULT_HIT_BEFORE == 8 && RESULT_CREATED == 16 && RESULT_BYTES == 32,
               "these are wire numbers");
enum { WIRE_MARKS = 63 };

static inline bool record_has_base(const struct record *record) {
    return record->kind == RECORD_AMEND || record->kind == RECORD_APPEND ||
           record->kind == RECORD_PREPEND;
}
