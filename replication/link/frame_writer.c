#include "replication/link/frame_writer.h"

void frame_writer_start(struct frame_writer *writer) {
    writer->has_frame = true;
    writer->frame_at = writer->outbox.bytes_sent + frame_begin(&writer->outbox.bytes);
    writer->earlier_bytes += writer->frame_size + FRAME_HEADER_BYTES;
    writer->frame_size = 0;
    writer->group = *writer->current_group - 1;
}
