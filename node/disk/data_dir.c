#include "node/disk/data_dir.h"

#include "node/disk/file.h"
#include "node/disk/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char state_name[] = "state";
static const char spare_name[] = "state.new";

struct data_dir {
    struct buffer path; /* with a terminator after it */
    int fd, lock_fd;
    bool names_are_durable;
    uint64_t good_saves; /* in a row; after two, neither file has bytes that a failed sync left */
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

static int open_spare(const struct data_dir *dir) {
    return openat(dir->fd, spare_name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static bool reserve_spare(const struct data_dir *dir, size_t size) {
    int fd = open_spare(dir);
    return fd >= 0 && file_close(fd, state_file_reserve(fd, size));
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
    return reserve_spare(dir, 0) || cannot("write to", dir, failure);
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
    struct buffer contents = {0};
    bool ok = file_read(dir->fd, state_name, STATE_FILE_MOST_BYTES, &contents);
    if (ok) {
        const char *flaw = state_file_unpack(buffer_data(&contents), buffer_size(&contents), state);
        ok = !flaw || data_dir_reject(dir, flaw, failure);
    } else {
        ok = errno == ENOENT || failure_set(failure, "cannot read the state file %s/%s: %s",
                                            path_of(dir), state_name, strerror(errno));
    }
    buffer_free(&contents);
    return ok;
}

/* The next start would not find what is saved in a directory that was moved or mounted over. */
static bool is_in_place(const struct data_dir *dir) {
    struct stat held;
    struct stat named;
    if (fstat(dir->fd, &held) || stat(path_of(dir), &named)) return false;
    errno = ESTALE;
    return held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

/* Until the last swap is durable, the spare may be what a power cut would leave as the state. */
static bool sync_names(struct data_dir *dir) {
    if (!dir->names_are_durable) dir->names_are_durable = fsync(dir->fd) == 0;
    return dir->names_are_durable;
}

/* The first save has nothing to swap with, and some file systems, such as NFS, cannot swap. */
static bool swap_names(struct data_dir *dir) {
    dir->names_are_durable = false;
    return renameat2(dir->fd, spare_name, dir->fd, state_name, RENAME_EXCHANGE) == 0 ||
           renameat(dir->fd, spare_name, dir->fd, state_name) == 0;
}

bool data_dir_save(struct data_dir *dir, const void *state, size_t size, struct failure *failure) {
    bool ok = is_in_place(dir) && sync_names(dir) &&
              state_file_write(open_spare(dir), state, size, dir->good_saves >= 2) &&
              swap_names(dir) && sync_names(dir);
    dir->good_saves = ok ? dir->good_saves + 1 : 0;
    if (!ok)
        return failure_set(failure, "cannot save the cluster state in %s: %s", path_of(dir),
                           strerror(errno));
    (void)reserve_spare(dir, size); /* each save tries again */
    return true;
}
