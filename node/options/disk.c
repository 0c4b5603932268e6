#include "node/options/disk.h"

#include "node/options/table.h"

#include <inttypes.h>

#define LEAST_FILE_BYTES (UINT64_C(1) << 20)

/* extstore can keep one kind of page in each file. */
static void cut_bucket(char *text, struct buffer *ignored) {
    static const char *const buckets[] = {":default", ":compact",     ":lowttl",
                                          ":chunked", ":coldcompact", ":old"};
    char *colon = strrchr(text, ':');
    for (size_t i = 0; colon && i < COUNT_OF(buckets); i++) {
        if (strcmp(colon, buckets[i]) != 0) continue;
        buffer_printf(ignored, ", %s in -o ext_path", colon);
        *colon = '\0';
    }
}

static bool cut_size(char *text, uint64_t *bytes, struct failure *failure) {
    char *colon = strrchr(text, ':');
    if (!colon || colon == text)
        return failure_set(failure,
                           "-o ext_path takes FILE:SIZE, such as /data/cache:100g, not '%s'", text);
    const char *size = colon + 1 + strspn(colon + 1, " ");
    if (!text_read_bytes(size, bytes) || *bytes < LEAST_FILE_BYTES || *bytes > DISK_MAX_FILE_BYTES)
        return failure_set(
            failure, "-o ext_path takes a size from 1m to 16t, with its unit, not '%s'", size);
    *colon = '\0';
    return true;
}

bool disk_options_read(struct options *options, struct buffer *ignored, struct failure *failure) {
    struct disk_config *disk = &options->disk;
    if (!options->disk_files.count) return true;
    if (options->disk_files.count > DISK_MAX_FILES)
        return failure_set(failure, "-o ext_path can be given at most %d times", DISK_MAX_FILES);
    if (options->refuse_when_full)
        return failure_set(failure, "-M cannot be used with -o ext_path: a disk that is full or "
                                    "fails must evict; leave out one of them");
    for (; disk->file_count < options->disk_files.count; disk->file_count++) {
        char *text = options->disk_files.items[disk->file_count];
        cut_bucket(text, ignored);
        if (!cut_size(text, &disk->file_bytes[disk->file_count], failure)) return false;
        disk->file_names[disk->file_count] = text;
    }
    uint64_t least_bytes = disk_config_least_file_bytes(disk);
    for (uint32_t i = 0; i < disk->file_count; i++)
        if (disk->file_bytes[i] < least_bytes)
            return failure_set(failure,
                               "-o ext_path: %s is too small beside the other files; give it at "
                               "least %" PRIu64 "m",
                               disk->file_names[i], least_bytes >> 20);
    return true;
}
