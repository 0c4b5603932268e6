/* The frame around each control message and the saved state: a version, the fields, a checksum. */
#pragma once

#include "base/wire.h"

enum seal_verdict { SEAL_GOOD, SEAL_DAMAGED, SEAL_OTHER_VERSION };

/* Empties the buffer and starts a frame in it. */
void seal_begin(struct buffer *buffer, uint32_t version);

/* Appends the checksum of all that the buffer holds. */
void seal_end(struct buffer *buffer);

/* If the frame is good, `fields` reads what lies between the version and the checksum. */
enum seal_verdict seal_open(const void *data, size_t size, uint32_t version,
                            struct wire_reader *fields);
