#include "node/disk/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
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

const char *file_claim(const char *path, int *opened) {
    enum { OWNER_ONLY = 0600 };
    int fd = *opened = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, OWNER_ONLY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status)) return strerror(errno);
    if (!S_ISREG(status.st_mode)) return "it is not a regular file";
    if (status.st_uid != geteuid()) return "it belongs to another user";
    if (flock(fd, LOCK_EX | LOCK_NB))
        return errno == EWOULDBLOCK ? "another process is using it" : strerror(errno);
    return fchmod(fd, OWNER_ONLY) ? strerror(errno) : NULL;
}
