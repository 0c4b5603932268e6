#include "store/disk/saved_disk.h"

#include "base/fields.h"
#include "base/hash.h"

#include <stdlib.h>

/* These are numbers of the format. */
enum { SAVED_VERSION = 1, SAVED_SEED = 2, SAVED_SERIAL = 3, SAVED_FILES = 4, SAVED_SEGMENTS = 5 };
enum { SEGMENT_SERIAL = 1, SEGMENT_POOL = 2, SEGMENT_WRITTEN = 3, SEGMENT_AGE_S = 4 };

#define MAX_SERIAL (UINT64_MAX / 2)

void saved_disk_put(const struct disk *disk, uint64_t now_ms, struct buffer *out) {
    struct map_writer map = map_begin(out);
    map_put_uint(&map, SAVED_VERSION, DISK_FORMAT_VERSION);
    map_put_uint(&map, SAVED_SEED, disk->seed);
    map_put_uint(&map, SAVED_SERIAL, disk->last_serial);
    map_put_array(&map, SAVED_FILES, disk->config.file_count);
    for (uint32_t i = 0; i < disk->config.file_count; i++)
        wire_put_uint(out, disk->config.file_bytes[i]);
    map_put_array(&map, SAVED_SEGMENTS, disk->segment_count);
    for (const struct segment *segment = disk->segments;
         segment < disk->segments + disk->segment_count; segment++) {
        struct map_writer fields = map_begin(out);
        if (segment->live_bytes) {
            map_put_uint(&fields, SEGMENT_SERIAL, segment->serial);
            map_put_uint(&fields, SEGMENT_POOL, segment->pool);
            map_put_uint(&fields, SEGMENT_WRITTEN, segment->written_bytes);
            map_put_uint(&fields, SEGMENT_AGE_S, (uint32_t)(now_ms / 1000) - segment->opened_s);
        }
        map_end(&fields);
    }
    map_end(&map);
}

uint64_t saved_disk_label(uint64_t seed) {
    return hash_bytes("label", 5, seed) | 1;
}

static bool has_same_files(const struct disk *disk, struct field files) {
    bool is_same = field_count(files, DISK_MAX_FILES) == disk->config.file_count;
    for (uint32_t i = 0; is_same && i < disk->config.file_count; i++)
        is_same = field_uint(field_at(files, i), UINT64_MAX) == disk->config.file_bytes[i];
    return is_same;
}

/* It only checks them, unless it `keeps` them. */
static void read_segments(struct disk *disk, struct field map, uint64_t elapsed_ms, bool keeps) {
    struct field segments = map_field(map, SAVED_SEGMENTS);
    uint64_t last_serial = map_uint(map, SAVED_SERIAL, MAX_SERIAL);
    size_t count = field_count(segments, disk->segment_count);
    for (size_t i = 0; i < count; i++) {
        struct field fields = field_at(segments, i);
        uint64_t serial = map_uint(fields, SEGMENT_SERIAL, last_serial);
        uint64_t pool = map_uint(fields, SEGMENT_POOL, POOL_COUNT - 1);
        uint64_t written_bytes = map_uint(fields, SEGMENT_WRITTEN, disk_segment_bytes(disk));
        uint64_t age_s = map_u32(fields, SEGMENT_AGE_S) + (elapsed_ms / 1000);
        if (!keeps || !serial) continue;
        struct segment *segment = &disk->segments[i];
        segment->serial = serial;
        segment->pool = (uint8_t)pool;
        segment->written_bytes = written_bytes;
        segment->opened_s = (uint32_t)-age_s;
        segment->state = SEGMENT_SEALED;
        disk->files[segment->file].free_count--;
    }
    /* The same description may be loaded twice, and the two runs must not share a serial. */
    if (keeps) disk->last_serial = last_serial + (hash_bytes("serial", 6, disk->seed) >> 32);
}

static const char *find_objection(struct disk *disk, struct field map, uint64_t wanted_label) {
    if (map_u64(map, SAVED_VERSION) != DISK_FORMAT_VERSION) return "they are in an unknown format";
    if (!has_same_files(disk, map_field(map, SAVED_FILES))) return "ext_path has changed";
    if (saved_disk_label(map_u64(map, SAVED_SEED)) != wanted_label)
        return "their files have been replaced, or used by another process";
    read_segments(disk, map, 0, false);
    return field_is_good(map) ? NULL : "their description is corrupt";
}

const char *saved_disk_read(struct disk *disk, const char *bytes, size_t size,
                            uint64_t wanted_label, uint64_t elapsed_ms) {
    CHECK(!disk->last_serial);
    struct document document;
    struct field map = document_open(&document, bytes, size);
    const char *objection = find_objection(disk, map, wanted_label);
    if (!objection) {
        read_segments(disk, map, elapsed_ms, true);
        disk->seed = map_u64(map, SAVED_SEED);
        disk->is_resuming = true;
    }
    document_close(&document);
    return objection;
}

bool saved_disk_has_place(const struct disk *disk, uint64_t address, uint32_t size_code) {
    return disk->is_resuming && address >> disk->segment_shift < disk->segment_count &&
           !(address & ((UINT64_C(1) << disk->unit_shift) - 1)) &&
           disk_size_of_code(size_code) <= disk_segment_bytes(disk) &&
           disk_segment_at(disk, address)->state == SEGMENT_SEALED &&
           disk_is_written(disk, address);
}
