#include "node/peer/data_dir.h"

#include "node/peer/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STATE_BYTES = 64 << 20 };

static const char state_name[] = "state";
static const char draft_name[] = "state.new";

struct data_dir {
    struct buffer path; /* with a terminator after it */
    int fd, lock_fd;
};

static const char *path_of(const struct data_dir *dir) {
    return buffer_data(&dir->path);
}

/* After -u the environment still describes the user who started the process. */
static const char *own_directory_in(const char *variable) {
    const char *path = getenv(variable);
    struct stat status;
    if (!path || *path != '/') return NULL;
    return (stat(path, &status) ? errno == ENOENT : status.st_uid == geteuid()) ? path : NULL;
}

static bool choose_path(struct data_dir *dir, uint16_t peer_port, struct failure *failure) {
    const char *state_home = own_directory_in("XDG_STATE_HOME");
    const char *home = own_directory_in("HOME");
    if (!state_home && !home) {
        const struct passwd *user = getpwuid(geteuid());
        if (!user) return failure_set(failure, "this user has no home directory; give --data-dir");
        home = user->pw_dir;
    }
    buffer_printf(&dir->path, "%s%s/warmring/%u", state_home ? state_home : home,
                  state_home ? "" : "/.local/state", peer_port);
    return true;
}

/* A vote saved in a directory that a power cut then forgets would be a vote forgotten. */
static void sync_parent_of(const char *path) {
    struct buffer parent = {0};
    buffer_printf(&parent, "%s/..", path);
    int fd = open(buffer_data(&parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    buffer_free(&parent);
    if (fd < 0) return;
    (void)fsync(fd);
    close(fd);
}

static bool make_directories(char *path) {
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        bool made = mkdir(path, 0700) == 0;
        if (made) sync_parent_of(path);
        *end = kept;
        if (!made && errno != EEXIST) return false;
    }
    return true;
}

static bool write_draft(const struct data_dir *dir, const void *data, size_t size) {
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    return file_fill(openat(dir->fd, draft_name, flags, 0600), data, size);
}

static bool cannot(const char *verb, const struct data_dir *dir, struct failure *failure) {
    return failure_set(failure, "cannot %s the data directory %s: %s; see --data-dir", verb,
                       path_of(dir), strerror(errno));
}

static bool take(struct data_dir *dir, struct failure *failure) {
    if (!make_directories(buffer_data(&dir->path))) return cannot("create", dir, failure);
    dir->fd = open(path_of(dir), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir->fd < 0) return cannot("open", dir, failure);
    dir->lock_fd = openat(dir->fd, "lock", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (dir->lock_fd < 0) return cannot("write to", dir, failure);
    if (flock(dir->lock_fd, LOCK_EX | LOCK_NB)) {
        if (errno != EWOULDBLOCK) return cannot("lock", dir, failure);
        return failure_set(failure,
                           "the data directory %s is locked by another warmring; give each node "
                           "its own --data-dir",
                           path_of(dir));
    }
    bool writable = write_draft(dir, "", 1) || cannot("write to", dir, failure);
    unlinkat(dir->fd, draft_name, 0);
    return writable;
}

struct data_dir *data_dir_open(const char *path, uint16_t peer_port, struct failure *failure) {
    struct data_dir *dir = must_calloc(1, sizeof *dir);
    dir->fd = dir->lock_fd = -1;
    if (path) buffer_printf(&dir->path, "%s", path);
    if ((path || choose_path(dir, peer_port, failure)) && take(dir, failure)) return dir;
    data_dir_close(dir);
    return NULL;
}

void data_dir_close(struct data_dir *dir) {
    if (!dir) return;
    if (dir->lock_fd >= 0) close(dir->lock_fd);
    if (dir->fd >= 0) close(dir->fd);
    buffer_free(&dir->path);
    free(dir);
}

bool data_dir_reject(const struct data_dir *dir, const char *reason, struct failure *failure) {
    return failure_set(failure, "cannot use the state file %s/%s: %s", path_of(dir), state_name,
                       reason);
}

bool data_dir_load(const struct data_dir *dir, struct buffer *state, struct failure *failure) {
    if (file_read(dir->fd, state_name, STATE_BYTES, state))
        return buffer_size(state) ||
               data_dir_reject(
                   dir, "it is empty: remove it, and this node will rejoin as a new one", failure);
    return errno == ENOENT || failure_set(failure, "cannot read the state file %s/%s: %s",
                                          path_of(dir), state_name, strerror(errno));
}

bool data_dir_save(const struct data_dir *dir, const void *state, size_t size,
                   struct failure *failure) {
    if (write_draft(dir, state, size) && renameat(dir->fd, draft_name, dir->fd, state_name) == 0 &&
        fsync(dir->fd) == 0)
        return true;
    failure_set(failure, "cannot save the cluster state in %s: %s", path_of(dir), strerror(errno));
    unlinkat(dir->fd, draft_name, 0);
    return false;
}
