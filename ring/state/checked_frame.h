/* The frame around each control message and the state file: a version, the fields, a checksum. */
#pragma once

#include "base/wire.h"

enum checked_frame_status {
    CHECKED_FRAME_GOOD,
    CHECKED_FRAME_DAMAGED,
    CHECKED_FRAME_OTHER_VERSION
};

/* Empties the buffer and starts a frame in it. */
void checked_frame_begin(struct buffer *buffer, uint32_t version);

/* Appends the checksum of all that the buffer holds. */
void checked_frame_end(struct buffer *buffer);

/* If the frame is good, `fields` reads what lies between the version and the checksum. */
enum checked_frame_status checked_frame_open(const void *data, size_t size, uint32_t version,
                                             struct wire_reader *fields);
