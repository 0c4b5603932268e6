#include "node/items/memory_file.h"

#include "node/disk/file.h"
#include "node/system/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct memory_file {
    const char *path;
    struct logger logger;
    int fd; /* -1 if there was no room to create it */
    bool is_spent;
};

struct memory_file *memory_file_open(const char *path, struct logger logger,
                                     struct failure *failure) {
    struct memory_file *file = must_calloc(1, sizeof *file);
    *file = (struct memory_file){.path = path, .logger = logger};
    const char *problem = file_claim(file->path, &file->fd);
    if (!problem || (file->fd < 0 && (errno == ENOSPC || errno == EDQUOT))) return file;
    failure_set(failure, "-e: cannot use %s: %s", path, problem);
    memory_file_close(file);
    return NULL;
}

void memory_file_close(struct memory_file *file) {
    if (file && file->fd >= 0) close(file->fd);
    free(file);
}

static struct instant read_clocks(void) {
    return (struct instant){clock_now_ms(), clock_wall_us() / 1000};
}

static double seconds_since(struct instant start) {
    return (double)(clock_now_ms() - start.now_ms) / 1000;
}

static bool make_empty(int fd) {
    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0 && fsync(fd) == 0;
}

/* If loading itself ends the process, the next start must not try the same again. */
static void spoil_signature(int fd) {
    if (pwrite(fd, "", 1, 0) == 1) (void)fdatasync(fd);
}

static void log_load(const struct memory_file *file, const struct snapshot_counts *counts,
                     struct instant start) {
    if (counts->disk_objection)
        log_line(&file->logger, LOG_LEVEL_WARNING, "the items that were on disk are lost, since %s",
                 counts->disk_objection);
    log_line(&file->logger, counts->unfit ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
             "loaded %" PRIu64 " items from %s in %.2f s; %" PRIu64 " had expired%s, and %" PRIu64
             " did not fit",
             counts->items, file->path, seconds_since(start), counts->expired,
             counts->clock_went_back ? " for all we know, since the clock has gone back" : "",
             counts->unfit);
}

struct expectation {
    const struct store *store;
    uint64_t bytes;
};

static void *prepare_memory(void *context) {
    const struct expectation *expected = context;
    store_expect_bytes(expected->store, expected->bytes);
    return NULL;
}

/* The first touch of the store's memory is up to half of the work, so another thread does that. */
static bool load_with_help(const struct snapshot_store *to, struct item_reader *reader,
                           const struct file_head *head, struct instant start,
                           struct snapshot_counts *counts) {
    struct stat status;
    struct expectation expected = {to->store,
                                   fstat(reader->fd, &status) ? 0 : (uint64_t)status.st_size};
    pthread_t thread;
    bool has_thread = pthread_create(&thread, NULL, prepare_memory, &expected) == 0;
    bool ok = snapshot_load(to, reader, head, start, counts);
    if (has_thread) pthread_join(thread, NULL);
    return ok;
}

static enum memory_file_outcome read_items(const struct memory_file *file,
                                           const struct snapshot_store *to,
                                           struct failure *failure) {
    struct item_reader reader = {.fd = file->fd, .is_read_once = true};
    struct instant start = read_clocks();
    struct file_head head;
    struct snapshot_counts counts;
    enum memory_file_outcome outcome = MEMORY_FILE_EMPTY;
    bool has_head = item_reader_begin(&reader, &head);
    if (has_head && head.purpose == FILE_DUMP) {
        failure_set(failure, "-e: %s is a dump, which would be lost; use `warmring restore`",
                    file->path);
        outcome = MEMORY_FILE_FAILED;
    } else if (has_head) {
        spoil_signature(file->fd);
        if (load_with_help(to, &reader, &head, start, &counts)) outcome = MEMORY_FILE_LOADED;
    }
    if (outcome == MEMORY_FILE_LOADED) log_load(file, &counts, start);
    if (outcome == MEMORY_FILE_EMPTY)
        log_line(&file->logger, LOG_LEVEL_WARNING, "starting empty, since %s %s", file->path,
                 reader.failure.text);
    item_reader_free(&reader);
    return outcome;
}

enum memory_file_outcome memory_file_load(struct memory_file *file, const struct snapshot_store *to,
                                          struct failure *failure) {
    struct stat status;
    bool has_bytes = file->fd >= 0 && (fstat(file->fd, &status) || status.st_size);
    enum memory_file_outcome outcome =
        has_bytes ? read_items(file, to, failure) : MEMORY_FILE_EMPTY;
    if (has_bytes && outcome != MEMORY_FILE_FAILED && !make_empty(file->fd)) {
        failure_set(failure, "-e: cannot empty %s: %s", file->path, strerror(errno));
        outcome = MEMORY_FILE_FAILED;
    }
    file->is_spent = outcome != MEMORY_FILE_FAILED;
    return outcome;
}

/* Items whose write has not finished by then are left out. */
static void await_disk(struct store *store) {
    enum { DISK_WAIT_MS = 5000, POLL_US = 1000 };
    uint64_t until_ms = clock_now_ms() + DISK_WAIT_MS;
    while (!store_flush_disk(store) && clock_now_ms() < until_ms) usleep(POLL_US);
}

/* Returns NULL, or what went wrong. The file is opened again, in case it was removed meanwhile. */
static const char *write_items(struct memory_file *file, const struct snapshot_store *from) {
    await_disk(from->store);
    struct instant start = read_clocks();
    if (file->fd >= 0) close(file->fd);
    const char *problem = file_claim(file->path, &file->fd);
    if (problem) return problem;
    if (ftruncate(file->fd, 0)) return strerror(errno);
    struct item_writer writer = {.fd = file->fd};
    struct snapshot_counts counts;
    if (snapshot_save(from, &writer, start, &counts) && fsync(file->fd)) writer.error = errno;
    if (writer.error) {
        (void)make_empty(file->fd);
        return strerror(writer.error);
    }
    log_line(&file->logger, LOG_LEVEL_INFO, "saved %" PRIu64 " items to %s in %.2f s (%.1f MB)",
             counts.items, file->path, seconds_since(start), (double)writer.bytes / 1e6);
    return NULL;
}

void memory_file_save(struct memory_file *file, const struct snapshot_store *from) {
    const char *problem = file->is_spent ? write_items(file, from) : NULL;
    if (problem)
        log_line(&file->logger, LOG_LEVEL_ERROR,
                 "cannot save the items to %s, so the next start is empty: %s", file->path,
                 problem);
}
