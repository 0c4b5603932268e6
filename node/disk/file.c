#include "node/disk/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10 };

bool file_close(int fd, bool ok) {
    int error = errno;
    if (close(fd) && ok) return false;
    errno = error;
    return ok;
}

bool file_read(int directory, const char *path, size_t most, struct buffer *contents) {
    int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    while (buffer_size(contents) <= most) {
        char *at = buffer_reserve(contents, READ_BYTES);
        ssize_t size = read(fd, at, READ_BYTES);
        if (size < 0 && errno == EINTR) continue;
        if (size <= 0) return file_close(fd, size == 0);
        buffer_commit(contents, at + size);
    }
    errno = EFBIG;
    return file_close(fd, false);
}

bool file_write(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool file_fill(int fd, const void *data, size_t size) {
    return fd >= 0 && file_close(fd, file_write(fd, data, size) && fsync(fd) == 0);
}
