#include "node/disk/state_file.h"

#include "node/disk/file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_AFRESH "remove it, and this node will rejoin as a new one"

enum { FORMAT = 2 };

struct state_file_header {
    char magic[8];
    uint32_t format, size;
};

static struct state_file_header header_for(size_t size) {
    return (struct state_file_header){
        {'w', 'a', 'r', 'm', 'r', 'i', 'n', 'g'}, htobe32(FORMAT), htobe32((uint32_t)size)};
}

bool state_file_reserve(int fd, size_t size) {
    off_t room = STATE_FILE_LEAST_BYTES;
    while (room < STATE_FILE_MOST_BYTES && (size_t)room < 2 * size) room *= 2;
    struct stat status;
    if (fstat(fd, &status)) return false;
    /* A copy of the directory may have made the spare room a hole. */
    if (status.st_size >= room && status.st_blocks * S_BLKSIZE >= room) return true;
    errno = posix_fallocate(fd, 0, room);
    return !errno;
}

static bool starts_with(int fd, const struct buffer *contents) {
    size_t size = buffer_size(contents);
    char *found = must_calloc(size, 1);
    bool same = pread(fd, found, size, 0) == (ssize_t)size &&
                memcmp(found, buffer_data(contents), size) == 0;
    free(found);
    return same;
}

bool state_file_write(int fd, const void *state, size_t size, bool is_durable) {
    if (fd < 0) return false;
    struct state_file_header header = header_for(size);
    struct buffer contents = {0};
    buffer_append(&contents, &header, sizeof header);
    buffer_append(&contents, state, size);
    bool is_there = is_durable && starts_with(fd, &contents);
    bool ok =
        file_fill(fd, buffer_data(&contents), is_there ? sizeof header : buffer_size(&contents));
    buffer_free(&contents);
    return ok;
}

const char *state_file_unpack(const void *contents, size_t size, struct buffer *state) {
    struct state_file_header header = {0};
    if (!size) return "it is empty: " START_AFRESH;
    if (size >= sizeof header) memcpy(&header, contents, sizeof header);
    if (memcmp(header.magic, header_for(0).magic, sizeof header.magic) != 0) {
        buffer_append(state, contents, size);
        return NULL;
    }
    if (be32toh(header.format) != FORMAT)
        return "it has another release's format: run that release, or " START_AFRESH;
    size_t state_size = be32toh(header.size);
    if (!state_size || state_size > size - sizeof header) return "it is damaged: " START_AFRESH;
    buffer_append(state, (const char *)contents + sizeof header, state_size);
    return NULL;
}
