#include "node/items/item_file.h"

#include "node/disk/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Small enough to stay in the CPU's cache between being made, summed and written. */
enum { CHUNK_BYTES = 256 << 10, WRITE_BACK_BYTES = 8 << 20, FORGET_BYTES = 8 << 20 };

static void close_block(struct item_writer *writer) {
    if (!writer->open_kind) return;
    char *header = buffer_data(&writer->pending) + writer->open_at;
    struct block block = {writer->open_kind, header + BLOCK_HEADER_BYTES,
                          buffer_size(&writer->pending) - writer->open_at - BLOCK_HEADER_BYTES};
    if (block.size > BLOCK_MAX_BYTES) writer->error = EFBIG;
    writer->checksum = block_checksum(&block, writer->checksum);
    uint32_t size = htole32((uint32_t)block.size);
    uint64_t checksum = htole64(writer->checksum);
    *header = (char)block.kind;
    memcpy(mempcpy(header + 1, &size, sizeof size), &checksum, sizeof checksum);
    writer->open_kind = 0;
}

/* The disk works while the next blocks are made, instead of all at the end. A pipe refuses that. */
static void write_pending(struct item_writer *writer) {
    size_t size = buffer_size(&writer->pending);
    if (!writer->error && !file_write(writer->fd, buffer_data(&writer->pending), size))
        writer->error = errno;
    if ((writer->bytes + size) / WRITE_BACK_BYTES != writer->bytes / WRITE_BACK_BYTES)
        (void)sync_file_range(writer->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    writer->bytes += size;
    buffer_clear(&writer->pending);
}

static struct buffer *open_block(struct item_writer *writer, enum block_kind kind) {
    close_block(writer);
    if (buffer_size(&writer->pending) >= CHUNK_BYTES) write_pending(writer);
    writer->open_at = buffer_size(&writer->pending);
    writer->open_kind = (uint8_t)kind;
    buffer_append(&writer->pending, (char[BLOCK_HEADER_BYTES]){0}, BLOCK_HEADER_BYTES);
    return &writer->pending;
}

void item_writer_begin(struct item_writer *writer, const struct file_head *head) {
    uint32_t version = htole32(ITEM_FILE_VERSION);
    buffer_append(&writer->pending, ITEM_FILE_SIGNATURE, ITEM_SIGNATURE_BYTES);
    buffer_append(&writer->pending, &version, sizeof version);
    file_head_put(open_block(writer, BLOCK_HEAD), head);
}

void item_writer_add_vnode(struct item_writer *writer, const struct vnode_head *head) {
    vnode_head_put(open_block(writer, BLOCK_VNODE), head);
}

void item_writer_add(struct item_writer *writer, const struct record *item, uint64_t at_ms) {
    enum block_kind kind = item->kind == RECORD_STUB ? BLOCK_STUBS : BLOCK_ITEMS;
    if (writer->open_kind != kind || writer->items_ms != at_ms ||
        buffer_size(&writer->pending) >= CHUNK_BYTES) {
        wire_put_uint(open_block(writer, kind), at_ms);
        writer->items_ms = at_ms;
    }
    item_put(&writer->pending, item);
}

bool item_writer_end(struct item_writer *writer, bool is_whole) {
    if (is_whole) open_block(writer, BLOCK_END);
    close_block(writer);
    write_pending(writer);
    buffer_free(&writer->pending);
    return !writer->error;
}

/* Reads until `size` bytes are at hand. Memory grows as they come, since a damaged size may be
 * anything. */
static bool fill(struct item_reader *reader, size_t size) {
    while (buffer_size(&reader->input) < size) {
        char *at = buffer_reserve(&reader->input, CHUNK_BYTES);
        ssize_t count = read(reader->fd, at, CHUNK_BYTES);
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) return failure_set(&reader->failure, "cannot be read: %s", strerror(errno));
        if (!count) return failure_set(&reader->failure, "is cut short");
        buffer_commit(&reader->input, at + count);
    }
    return true;
}

static const char *take(struct item_reader *reader, size_t size) {
    const char *data = buffer_data(&reader->input);
    buffer_consume(&reader->input, size);
    if (reader->is_read_once &&
        (reader->bytes + size) / FORGET_BYTES != reader->bytes / FORGET_BYTES)
        (void)posix_fadvise(reader->fd, 0, (off_t)(reader->bytes + size), POSIX_FADV_DONTNEED);
    reader->bytes += size;
    return data;
}

bool item_reader_reject(struct item_reader *reader) {
    return failure_set(&reader->failure, "is corrupt near byte %" PRIu64, reader->bytes);
}

bool item_reader_next(struct item_reader *reader, struct block *block) {
    if (!fill(reader, BLOCK_HEADER_BYTES)) return false;
    const char *header = buffer_data(&reader->input);
    uint32_t size = 0;
    uint64_t checksum = 0;
    memcpy(&size, header + 1, sizeof size);
    memcpy(&checksum, header + 1 + sizeof size, sizeof checksum);
    *block = (struct block){.kind = (uint8_t)*header, .size = le32toh(size)};
    if (block->size > BLOCK_MAX_BYTES) return item_reader_reject(reader);
    if (!fill(reader, BLOCK_HEADER_BYTES + block->size)) return false;
    block->body = buffer_data(&reader->input) + BLOCK_HEADER_BYTES;
    reader->checksum = block_checksum(block, reader->checksum);
    if (reader->checksum != le64toh(checksum)) return item_reader_reject(reader);
    take(reader, BLOCK_HEADER_BYTES + block->size);
    return block->kind != BLOCK_END || !fill(reader, 1) ||
           failure_set(&reader->failure, "has more bytes after its end");
}

bool item_reader_begin(struct item_reader *reader, struct file_head *head) {
    if (!fill(reader, ITEM_PREAMBLE_BYTES)) return false;
    const char *preamble = take(reader, ITEM_PREAMBLE_BYTES);
    if (memcmp(preamble, ITEM_FILE_SIGNATURE, ITEM_SIGNATURE_BYTES) != 0)
        return failure_set(&reader->failure, "is not a file of warmring's items");
    uint32_t version = 0;
    memcpy(&version, preamble + ITEM_SIGNATURE_BYTES, sizeof version);
    if (le32toh(version) != ITEM_FILE_VERSION)
        return failure_set(&reader->failure, "has format %u, and this release reads only format %d",
                           le32toh(version), ITEM_FILE_VERSION);
    struct block block;
    return item_reader_next(reader, &block) &&
           (file_head_read(&block, head) || item_reader_reject(reader));
}

void item_reader_free(struct item_reader *reader) {
    buffer_free(&reader->input);
}
