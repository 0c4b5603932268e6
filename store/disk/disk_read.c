#include "store/disk/disk_read.h"

#include <stdlib.h>

enum { MAX_HEAD_BYTES = DISK_RECORD_HEAD_BYTES + UINT8_MAX, BLOB_FROM_BYTES = 4096 };

static void release_read(struct blob *blob) {
    free(CONTAINER_OF(blob, struct disk_read, blob));
}

/* A small value is cheaper to copy than to share. */
static enum read_state check(struct disk_read *read, uint32_t size) {
    struct value *value = &read->record.value;
    if (!disk_record_read(read->io.bytes, size, read->seed, read->has_value, &read->record))
        return READ_BAD;
    if (read->has_value && value->size >= BLOB_FROM_BYTES) {
        read->piece = (struct iovec){read->bytes + (value->data - read->bytes), value->size};
        *value = (struct value){.blob = &read->blob, .size = value->size};
    }
    return READ_GOOD;
}

static void finish_read(struct disk_io *io, int error) {
    struct disk_read *read = CONTAINER_OF(io, struct disk_read, io);
    struct disk *disk = read->disk;
    struct disk_file *file = &disk->files[io->file];
    disk_count(disk, error ? DISK_ERRORS : DISK_RECORDS_READ, 1);
    if (error)
        file->last_error = error;
    else
        disk_count(disk, DISK_BYTES_READ, io->size);
    if (atomic_exchange(&read->state, error ? READ_FAILED : check(read, io->size)) == READ_OVERDUE)
        file->overdue_reads--;
    disk_read_drop(read);
}

/* A record that is neither written nor buffered was in a write that failed, or came after one. */
struct disk_read *disk_read_create(struct disk *disk, uint64_t address, uint32_t size_code,
                                   bool has_value) {
    uint64_t most = disk_segment_bytes(disk) - disk_offset_in_segment(disk, address);
    if (!has_value) most = MIN_OF(most, (uint64_t)MAX_HEAD_BYTES);
    uint32_t size = (uint32_t)MIN_OF(disk_size_of_code(size_code), most);
    size_t slack = size >= DISK_DIRECT_BYTES ? 3 * (size_t)DISK_BLOCK_BYTES : 0;
    struct disk_read *read = must_realloc(NULL, 1, sizeof *read + size + slack);
    *read = (struct disk_read){.blob = {1, 1, &read->piece, release_read},
                               .io = {.bytes = read->bytes, .size = size, .finish = finish_read},
                               .disk = disk,
                               .address = address,
                               .seed = disk_record_seed(disk, address),
                               .has_value = has_value};
    disk_aim(disk, address, &read->io);
    if (slack)
        read->io.bytes +=
            DISK_BLOCK_BYTES + (read->io.offset - (uintptr_t)read->bytes) % DISK_BLOCK_BYTES;
    if (LIKELY(disk_is_written(disk, address))) return read;
    size = disk_copy_buffered(disk, address, read->io.bytes, size);
    if (size)
        read->state = check(read, size);
    else if (!disk_is_written(disk, address))
        read->state = READ_FAILED;
    return read;
}

void disk_read_start(struct disk_read *read, uint32_t thread) {
    if (read->state != READ_NEW) return;
    atomic_store_explicit(&read->state, READ_STARTED, memory_order_relaxed);
    read->io.thread = (uint8_t)thread;
    blob_hold(&read->blob);
    read->disk->config.start(read->disk->config.context, &read->io);
}

/* It counts first, so that the count never goes below zero. */
void disk_read_give_up(struct disk_read *read) {
    if (read->state != READ_STARTED) return;
    atomic_uint *overdue = &read->disk->files[read->io.file].overdue_reads;
    unsigned started = READ_STARTED;
    (*overdue)++;
    if (!atomic_compare_exchange_strong(&read->state, &started, READ_OVERDUE)) (*overdue)--;
}

bool disk_has_hung_at(const struct disk *disk, uint64_t address, uint32_t for_ms, uint64_t now_ms) {
    uint64_t since_ms = disk->files[disk_segment_at(disk, address)->file].hung_since_ms;
    return disk_hangs_at(disk, address) && since_ms && now_ms >= since_ms + for_ms;
}

uint32_t disk_read_idle_s(const struct disk_read *read, uint64_t now_ms) {
    uint32_t idle_s = read->record.idle_s + (uint32_t)(now_ms / 1000) -
                      disk_segment_at(read->disk, read->address)->opened_s;
    return idle_s > INT32_MAX ? 0 : idle_s; /* another thread's clock may be a little ahead */
}
