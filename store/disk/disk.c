#include "store/disk/disk.h"

#include "base/hash.h"

#include <stdlib.h>
#include <string.h>

enum {
    WANTED_SEGMENTS = 128, /* or up to twice as many */
    FEWEST_SEGMENTS = 16,  /* a small disk has fewer, so that large values fit */
    SMALL_SEGMENT_BYTES = 4 << 20,
    MAX_SEGMENT_BYTES = 1 << 30,
    BUFFER_BYTES = 1 << 20,
    QUEUED_SHARE = 16, /* of the files, that may wait in write buffers */
    MAX_QUEUED_BYTES = 64 << 20,
};

static uint32_t log2_floor(uint64_t number) {
    return 63 - (uint32_t)__builtin_clzll(number);
}

/* It is the size of a segment. */
uint64_t disk_config_least_file_bytes(const struct disk_config *config) {
    uint64_t total = disk_config_count_bytes(config);
    uint64_t least = MIN_OF(total / FEWEST_SEGMENTS, (uint64_t)SMALL_SEGMENT_BYTES);
    uint64_t bytes = MIN_OF(MAX_OF(total / WANTED_SEGMENTS, least), (uint64_t)MAX_SEGMENT_BYTES);
    return UINT64_C(1) << log2_floor(bytes);
}

static void create_segments(struct disk *disk) {
    for (uint32_t i = 0; i < disk->config.file_count; i++) {
        struct disk_file *file = &disk->files[i];
        file->first_segment = disk->segment_count;
        file->free_count = file->segment_count =
            (uint32_t)(disk->config.file_bytes[i] >> disk->segment_shift);
        CHECK(file->segment_count);
        disk->segment_count += file->segment_count;
        TAILQ_INIT(&file->queued);
    }
    disk->segments = must_calloc(disk->segment_count, sizeof *disk->segments);
    for (uint32_t i = 0, file = 0; i < disk->segment_count; i++) {
        file += i == disk->files[file].first_segment + disk->files[file].segment_count;
        disk->segments[i].file = (uint8_t)file;
    }
}

struct disk *disk_create(const struct disk_config *config, uint64_t max_records, uint64_t seed,
                         struct logger logger) {
    uint64_t segment_bytes = disk_config_least_file_bytes(config);
    uint64_t queued_bytes =
        MIN_OF(disk_config_count_bytes(config) / QUEUED_SHARE, (uint64_t)MAX_QUEUED_BYTES) /
        config->file_count;
    uint32_t address_bits = log2_floor(disk_config_count_bytes(config) - 1) + 1;
    struct disk *disk = must_calloc_aligned(1, sizeof *disk);
    disk->config = *config;
    disk->logger = logger;
    disk->seed = seed;
    disk->segment_shift = log2_floor(segment_bytes);
    disk->unit_shift = address_bits - MIN_OF(address_bits, (uint32_t)DISK_PLACE_BITS);
    disk->block_bytes = (uint32_t)MIN_OF(segment_bytes / 64, (uint64_t)DISK_BLOCK_BYTES);
    uint64_t buffer_bytes = MIN_OF(MIN_OF(queued_bytes, segment_bytes) / 4, (uint64_t)BUFFER_BYTES);
    disk->buffer_bytes = MAX_OF(1U << log2_floor(buffer_bytes), disk->block_bytes);
    disk->max_queued_bytes = queued_bytes;
    disk->max_records = max_records;
    disk->reserved_segments = 1;
    pthread_mutex_init(&disk->mutex, NULL);
    TAILQ_INIT(&disk->spare_buffers);
    create_segments(disk);
    return disk;
}

void disk_destroy(struct disk *disk) {
    if (!disk) return;
    for (uint32_t i = 0; i < disk->config.file_count; i++) CHECK(!disk->files[i].queued_bytes);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) free(disk->heads[pool].buffer);
    for (struct write_buffer *buffer = TAILQ_FIRST(&disk->spare_buffers), *next; buffer;
         buffer = next) {
        next = TAILQ_NEXT(buffer, entry);
        free(buffer);
    }
    pthread_mutex_destroy(&disk->mutex);
    free(disk->segments);
    free(disk);
}

uint64_t disk_record_seed(const struct disk *disk, uint64_t address) {
    uint64_t place[] = {address, disk_segment_at(disk, address)->serial};
    return hash_bytes(place, sizeof place, disk->seed);
}

void disk_aim(const struct disk *disk, uint64_t address, struct disk_io *io) {
    io->file = disk_segment_at(disk, address)->file;
    io->offset = address - ((uint64_t)disk->files[io->file].first_segment << disk->segment_shift);
}

static uint64_t round_up(uint64_t number, uint64_t unit) {
    return (number + unit - 1) & ~(unit - 1);
}

/* The last quarter of the buffers is left for other copies' records, which cannot wait. */
void disk_judge_lag(struct disk *disk) {
    if (!disk->is_reusing || disk_count_free(disk) > disk->reserved_segments)
        disk->short_since_ms = 0;
    else if (!disk->short_since_ms)
        disk->short_since_ms = MAX_OF(disk->now_ms, 1);
    bool is_congested = disk->short_since_ms && disk->now_ms < disk->short_since_ms + DISK_LAG_MS;
    bool is_behind = is_congested;
    for (const struct disk_file *file = disk->files; file < disk->files + disk->config.file_count;
         file++) {
        if (file->rests_until_ms || file->queued_bytes <= disk->max_queued_bytes / 2) continue;
        is_behind = true;
        is_congested |= file->queued_bytes > disk->max_queued_bytes / 4 * 3 &&
                        disk->now_ms < TAILQ_FIRST(&file->queued)->queued_ms + DISK_LAG_MS;
    }
    disk->is_behind = is_behind;
    disk->is_congested = is_congested;
}

/* A buffer that was made for one large record is not kept. */
static void finish_write(struct disk_io *io, int error) {
    struct write_buffer *buffer = CONTAINER_OF(io, struct write_buffer, io);
    struct disk *disk = buffer->disk;
    struct disk_file *file = &disk->files[io->file];
    struct segment *segment = disk_segment_at(disk, buffer->address);
    disk_count(disk, error ? DISK_ERRORS : DISK_BYTES_WRITTEN, error ? 1 : io->size);
    pthread_mutex_lock(&disk->mutex);
    if (error) {
        segment->has_gap = true;
        file->last_error = error;
        file->rests_until_ms = disk->now_ms + DISK_REST_MS;
    } else if (segment->written_bytes == disk_offset_in_segment(disk, buffer->address)) {
        segment->written_bytes += io->size;
    }
    segment->buffer_count--;
    file->queued_bytes -= io->size;
    TAILQ_REMOVE(&file->queued, buffer, entry);
    bool is_kept = buffer->capacity == disk->buffer_bytes;
    if (is_kept) TAILQ_INSERT_HEAD(&disk->spare_buffers, buffer, entry);
    disk->is_refusing = false;
    disk_judge_lag(disk);
    pthread_mutex_unlock(&disk->mutex);
    if (!is_kept) free(buffer);
}

static void start_write(struct disk *disk, struct log_head *head) {
    struct write_buffer *buffer = head->buffer;
    if (!buffer) return;
    uint32_t size = (uint32_t)round_up(buffer->used, disk->block_bytes);
    memset(buffer->bytes + buffer->used, 0, size - buffer->used);
    buffer->io = (struct disk_io){
        .bytes = buffer->bytes, .size = size, .is_write = true, .finish = finish_write};
    disk_aim(disk, buffer->address, &buffer->io);
    buffer->queued_ms = disk->now_ms;
    struct disk_file *file = &disk->files[buffer->io.file];
    TAILQ_INSERT_TAIL(&file->queued, buffer, entry);
    file->queued_bytes += size;
    disk_judge_lag(disk);
    head->address = buffer->address + size;
    head->buffer = NULL;
    disk->config.start(disk->config.context, &buffer->io);
}

static void open_buffer(struct disk *disk, struct log_head *head, uint64_t least_bytes) {
    struct write_buffer *buffer = TAILQ_FIRST(&disk->spare_buffers);
    uint32_t capacity =
        (uint32_t)MAX_OF(round_up(least_bytes, disk->block_bytes), disk->buffer_bytes);
    if (buffer && capacity == disk->buffer_bytes)
        TAILQ_REMOVE(&disk->spare_buffers, buffer, entry);
    else
        buffer = must_realloc(NULL, 1, sizeof *buffer + capacity);
    *buffer = (struct write_buffer){.disk = disk, .address = head->address, .capacity = capacity};
    head->buffer = buffer;
    head->segment->buffer_count++;
}

static void seal_head(struct disk *disk, enum pool pool) {
    struct log_head *head = &disk->heads[pool];
    start_write(disk, head);
    if (head->segment) head->segment->state = SEGMENT_SEALED;
    *head = (struct log_head){0};
}

uint32_t disk_count_free(const struct disk *disk) {
    uint32_t count = 0;
    for (const struct disk_file *file = disk->files; file < disk->files + disk->config.file_count;
         file++)
        count += file->rests_until_ms ? 0 : file->free_count;
    return count;
}

/* The files take turns. Within one, space that has been used comes first, since its file system
 * may have no more. A segment's first block is left out: that of a file is the host's. */
static void open_segment(struct disk *disk, enum pool pool) {
    struct disk_file *file = NULL;
    do file = &disk->files[disk->next_file++ % disk->config.file_count];
    while (file->rests_until_ms || !file->free_count);
    uint32_t number = file->first_segment;
    while (disk->segments[number].state != SEGMENT_FREE) number++;
    file->free_count--;
    struct segment *segment = &disk->segments[number];
    segment->written_bytes = disk->block_bytes;
    segment->serial = ++disk->last_serial;
    segment->opened_s = (uint32_t)(disk->now_ms / 1000);
    segment->pool = (uint8_t)pool;
    segment->state = SEGMENT_OPEN;
    segment->has_gap = false;
    segment->full_bytes = 0;
    disk->heads[pool] =
        (struct log_head){.segment = segment,
                          .address = ((uint64_t)number << disk->segment_shift) + disk->block_bytes};
    disk_count(disk, DISK_SEGMENTS_OPENED, 1);
}

static bool takes_more(const struct disk *disk, const struct log_head *head, uint64_t bytes) {
    return head->segment && !head->segment->has_gap &&
           !disk->files[head->segment->file].rests_until_ms && !head->segment->full_bytes &&
           disk_segment_at(disk, round_up(head->address, disk->block_bytes) + bytes - 1) ==
               head->segment;
}

/* Leaves the pool's head with a buffer that has room. */
static enum append_result make_room(struct disk *disk, enum pool pool, uint64_t bytes,
                                    bool is_moved) {
    struct log_head *head = &disk->heads[pool];
    if (!takes_more(disk, head, bytes)) seal_head(disk, pool);
    if (disk_count_free(disk) < (is_moved ? 0 : disk->reserved_segments) + !head->segment ||
        (!is_moved && disk->records >= disk->max_records))
        return APPEND_NO_ROOM;
    if (!head->segment) open_segment(disk, pool);
    if (head->buffer && head->buffer->used + bytes <= head->buffer->capacity) return APPEND_DONE;
    start_write(disk, head);
    if (disk->files[head->segment->file].queued_bytes >= disk->max_queued_bytes) return APPEND_BUSY;
    open_buffer(disk, head, bytes);
    return APPEND_DONE;
}

enum append_result disk_append(struct disk *disk, enum pool pool, struct disk_record record,
                               bool is_moved, uint64_t now_ms, uint64_t *address) {
    uint32_t size = disk_record_bytes(record.key_size, record.value.size);
    uint32_t bytes = (uint32_t)round_up(size, UINT64_C(1) << disk->unit_shift);
    CHECK(disk_fits(disk, size));
    pthread_mutex_lock(&disk->mutex);
    disk->appended_ms = disk->now_ms = MAX_OF(disk->now_ms, now_ms);
    enum append_result result = make_room(disk, pool, bytes, is_moved);
    if (result == APPEND_DONE) {
        struct log_head *head = &disk->heads[pool];
        char *to = head->buffer->bytes + head->buffer->used;
        *address = head->address;
        record.idle_s -= (uint32_t)(now_ms / 1000) - head->segment->opened_s;
        disk_record_put(&record, disk_record_seed(disk, *address), to);
        memset(to + size, 0, bytes - size);
        head->buffer->used += bytes;
        head->address += bytes;
        /* A segment ends at twice its share of the records, so that emptying one costs few. */
        if (++head->records > 2 * disk->max_records / disk->segment_count)
            head->segment->full_bytes = disk_offset_in_segment(disk, head->address - 1) + 1;
        disk_count_live(disk, *address, disk_size_code(size), 1);
        disk_count(disk, DISK_RECORDS_WRITTEN, 1);
    } else if (!is_moved) {
        disk->is_refusing = true;
    }
    pthread_mutex_unlock(&disk->mutex);
    return result;
}

static uint32_t copy_from(const struct write_buffer *buffer, uint64_t address, char *to,
                          uint32_t size) {
    if (!buffer || address - buffer->address >= buffer->used) return 0;
    uint32_t offset = (uint32_t)(address - buffer->address);
    size = MIN_OF(size, buffer->used - offset);
    memcpy(to, buffer->bytes + offset, size);
    return size;
}

uint32_t disk_copy_buffered(struct disk *disk, uint64_t address, char *to, uint32_t size) {
    const struct segment *segment = disk_segment_at(disk, address);
    pthread_mutex_lock(&disk->mutex);
    uint32_t copied = copy_from(disk->heads[segment->pool].buffer, address, to, size);
    for (const struct write_buffer *buffer = TAILQ_FIRST(&disk->files[segment->file].queued);
         buffer && !copied; buffer = TAILQ_NEXT(buffer, entry))
        copied = copy_from(buffer, address, to, size);
    pthread_mutex_unlock(&disk->mutex);
    return copied;
}

bool disk_flush(struct disk *disk) {
    pthread_mutex_lock(&disk->mutex);
    for (enum pool pool = 0; pool < POOL_COUNT; pool++) start_write(disk, &disk->heads[pool]);
    bool is_done = true;
    for (uint32_t i = 0; i < disk->config.file_count; i++) is_done &= !disk->files[i].queued_bytes;
    pthread_mutex_unlock(&disk->mutex);
    return is_done;
}
