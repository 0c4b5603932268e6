#include "node/disk/tier_files.h"

#include "base/check.h"
#include "node/disk/file.h"
#include "node/disk/signatures.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BATCH_IOS = 64, BATCH_BYTES = 1 << 20, EXIT_WAIT_S = 2 };

struct label {
    char signature[8];
    uint32_t version, number;
    uint64_t store_label;
};

struct io_queue {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    struct task *first, *last;
    uint32_t sleepers;
    bool is_closed;
    struct tier_file *file;
};

struct tier_file {
    struct tier_files *files;
    int fd;
    int direct_fd; /* with O_DIRECT; -1 if the file system has no such thing */
    uint64_t bytes;
    struct label label; /* that it now has; only its writer changes it */
    struct io_queue reads, writes;
    struct disk_io empty_write;
};

struct tier_files {
    struct tier_files_host host;
    uint64_t found_label;
    atomic_bool has_written;
    uint32_t count, thread_count;
    pthread_t *threads;
    struct tier_file all[DISK_MAX_FILES];
};

static void push(struct io_queue *queue, struct disk_io *io) {
    io->task.next = NULL;
    pthread_mutex_lock(&queue->mutex);
    bool wakes = !queue->first && queue->sleepers;
    *(queue->first ? &queue->last->next : &queue->first) = &io->task;
    queue->last = &io->task;
    pthread_mutex_unlock(&queue->mutex);
    if (wakes) pthread_cond_signal(&queue->has_work);
}

/* Waits for some, and returns how many: 0 once the queue is closed. */
static size_t take_batch(struct io_queue *queue, struct disk_io *batch[BATCH_IOS]) {
    pthread_mutex_lock(&queue->mutex);
    queue->sleepers++;
    while (!queue->first && !queue->is_closed) pthread_cond_wait(&queue->has_work, &queue->mutex);
    queue->sleepers--;
    size_t count = 0;
    for (size_t bytes = 0;
         queue->first && !queue->is_closed && count < BATCH_IOS && bytes < BATCH_BYTES;
         queue->first = queue->first->next) {
        batch[count] = CONTAINER_OF(queue->first, struct disk_io, task);
        bytes += batch[count++]->size;
    }
    if (queue->first && queue->sleepers) pthread_cond_signal(&queue->has_work);
    pthread_mutex_unlock(&queue->mutex);
    return count;
}

/* Returns 0 or an errno. */
static int transfer(int fd, const struct disk_io *io) {
    for (size_t done = 0; done < io->size;) {
        off_t offset = (off_t)(io->offset + done);
        ssize_t count = io->is_write ? pwrite(fd, io->bytes + done, io->size - done, offset)
                                     : pread(fd, io->bytes + done, io->size - done, offset);
        if (count <= 0 && (!count || errno != EINTR)) return count ? errno : ENODATA;
        done += (size_t)MAX_OF(count, 0);
    }
    return 0;
}

static bool is_direct(const struct tier_file *file, const struct disk_io *io) {
    return io->size >= DISK_DIRECT_BYTES && file->direct_fd >= 0;
}

/* Filling the kernel's cache and copying out of it would be a third of a large hit's cost. Returns
 * 0 or an errno. */
static int read_from_disk(const struct tier_file *file, const struct disk_io *io) {
    if (is_direct(file, io)) {
        size_t lead = io->offset % DISK_BLOCK_BYTES;
        size_t size = lead + io->size;
        ssize_t count = pread(file->direct_fd, io->bytes - lead, size + -size % DISK_BLOCK_BYTES,
                              (off_t)(io->offset - lead));
        if (count >= (ssize_t)size) return 0;
    }
    return transfer(file->fd, io);
}

/* The advice starts all of a batch's reads, so that the disk works on them together. */
static void *serve_reads(void *context) {
    struct io_queue *queue = context;
    const struct tier_file *file = queue->file;
    struct disk_io *batch[BATCH_IOS];
    for (size_t count; (count = take_batch(queue, batch));) {
        for (size_t i = 0; i < count && count > 1; i++)
            if (!is_direct(file, batch[i]))
                (void)posix_fadvise(file->fd, (off_t)batch[i]->offset, batch[i]->size,
                                    POSIX_FADV_WILLNEED);
        uint64_t waiters = 0;
        for (size_t i = 0; i < count; i++) {
            waiters |= UINT64_C(1) << batch[i]->thread;
            batch[i]->finish(batch[i], read_from_disk(file, batch[i]));
        }
        for (; waiters; waiters &= waiters - 1)
            file->files->host.wake(file->files->host.context, (uint32_t)__builtin_ctzll(waiters));
    }
    return NULL;
}

static struct label make_label(const struct tier_file *file, uint64_t store_label) {
    struct label label = {.version = DISK_FORMAT_VERSION,
                          .number = (uint32_t)(file - file->files->all),
                          .store_label = store_label};
    memcpy(label.signature, TIER_FILE_SIGNATURE, sizeof label.signature);
    return label;
}

/* Returns 0 or an errno. */
static int relabel(struct tier_file *file) {
    const struct tier_files_host *host = &file->files->host;
    struct label label = make_label(file, host->store_label(host->context));
    if (!memcmp(&label, &file->label, sizeof label)) return 0;
    if (ftruncate(file->fd, 0) || ftruncate(file->fd, (off_t)file->bytes)) return errno;
    int error = transfer(
        file->fd,
        &(struct disk_io){.bytes = (char *)&label, .size = sizeof label, .is_write = true});
    if (!error) file->label = label;
    return error;
}

static void *serve_writes(void *context) {
    struct io_queue *queue = context;
    struct disk_io *batch[BATCH_IOS];
    for (size_t count; (count = take_batch(queue, batch));)
        for (size_t i = 0; i < count; i++) {
            int error = relabel(queue->file);
            batch[i]->finish(batch[i], error ? error : transfer(queue->file->fd, batch[i]));
        }
    return NULL;
}

/* On newer kernels even a read with RWF_NOWAIT starts the disk, and may wait for its queue. Those
 * all have cachestat(2), for which the C library has no name yet. */
static bool lacks_pages(int fd, const struct disk_io *io) {
    enum { CACHESTAT_CALL = 451 };
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t range[] = {io->offset, io->size};
    uint64_t counts[5] = {0}; /* of which the first is the pages in the cache */
    return syscall(CACHESTAT_CALL, fd, range, counts, 0) == 0 &&
           counts[0] <= (io->offset + io->size - 1) / page_bytes - io->offset / page_bytes;
}

static bool read_from_cache(int fd, const struct disk_io *io) {
    struct iovec piece = {io->bytes, io->size};
    return !lacks_pages(fd, io) &&
           preadv2(fd, &piece, 1, (off_t)io->offset, RWF_NOWAIT) == io->size;
}

static void ignore_outcome(struct disk_io *io, int error) {
    (void)io, (void)error;
}

/* A restart needs the label in every file, also in one whose turn has not come. */
static void relabel_all(struct tier_files *files) {
    for (struct tier_file *file = files->all; file < files->all + files->count; file++) {
        file->empty_write = (struct disk_io){.is_write = true, .finish = ignore_outcome};
        push(&file->writes, &file->empty_write);
    }
}

static void start(void *context, struct disk_io *io) {
    struct tier_files *files = context;
    if (io->is_write && !atomic_exchange(&files->has_written, true)) relabel_all(files);
    struct tier_file *file = &files->all[io->file];
    if (!io->is_write && read_from_cache(file->fd, io))
        io->finish(io, 0);
    else
        push(io->is_write ? &file->writes : &file->reads, io);
}

static bool start_thread(struct tier_files *files, void *(*serve)(void *), struct io_queue *queue,
                         struct failure *failure) {
    int error = pthread_create(&files->threads[files->thread_count], NULL, serve, queue);
    if (error) return failure_set(failure, "cannot start a disk thread: %s", strerror(error));
    pthread_t thread = files->threads[files->thread_count++];
    pthread_setname_np(thread, "disk");

    /* Its waking then preempts no worker, so that more work gathers for it. */
    (void)pthread_setschedparam(thread, SCHED_BATCH, &(struct sched_param){0});
    return true;
}

static bool open_file(struct tier_files *files, const char *path, uint64_t bytes,
                      uint32_t reader_count, struct failure *failure) {
    struct tier_file *file = &files->all[files->count++];
    struct io_queue queue = {
        .mutex = PTHREAD_MUTEX_INITIALIZER, .has_work = PTHREAD_COND_INITIALIZER, .file = file};
    *file = (struct tier_file){
        .files = files, .direct_fd = -1, .bytes = bytes, .reads = queue, .writes = queue};
    const char *problem = file_claim(path, &file->fd);
    if (problem) return failure_set(failure, "-o ext_path: cannot use %s: %s", path, problem);
    file->direct_fd = open(path, O_RDONLY | O_DIRECT | O_CLOEXEC);
    (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_RANDOM);
    if (pread(file->fd, &file->label, sizeof file->label, 0) != sizeof file->label)
        file->label = (struct label){0};
    if (memcmp(file->label.signature, ITEM_FILE_SIGNATURE, sizeof file->label.signature) == 0)
        return failure_set(failure, "-o ext_path: %s has saved items, which would be lost", path);
    if (files->count == 1) files->found_label = file->label.store_label;
    struct label wanted = make_label(file, files->found_label);
    if (memcmp(&wanted, &file->label, sizeof wanted) != 0) files->found_label = 0;

    bool ok = start_thread(files, serve_writes, &file->writes, failure);
    for (uint32_t i = 0; ok && i < reader_count; i++)
        ok = start_thread(files, serve_reads, &file->reads, failure);
    return ok;
}

struct tier_files *tier_files_open(struct disk_config *config, uint32_t reader_count,
                                   struct tier_files_host host, struct failure *failure) {
    struct tier_files *files = must_calloc(1, sizeof *files);
    files->host = host;
    files->threads =
        must_calloc((size_t)config->file_count * (reader_count + 1), sizeof(pthread_t));
    config->start = start;
    config->context = files;
    for (uint32_t i = 0; i < config->file_count; i++)
        if (!open_file(files, config->file_names[i], config->file_bytes[i], reader_count,
                       failure)) {
            tier_files_close(files);
            return NULL;
        }
    return files;
}

uint64_t tier_files_found_label(const struct tier_files *files) {
    return files->found_label;
}

static void close_queue(struct io_queue *queue) {
    pthread_mutex_lock(&queue->mutex);
    queue->is_closed = true;
    pthread_mutex_unlock(&queue->mutex);
    pthread_cond_broadcast(&queue->has_work);
}

static void cancel_queued(const struct io_queue *queue) {
    for (struct task *task = queue->first, *next; task; task = next) {
        next = task->next;
        struct disk_io *io = CONTAINER_OF(task, struct disk_io, task);
        io->finish(io, ECANCELED);
    }
}

bool tier_files_close(struct tier_files *files) {
    if (!files) return true;
    for (struct tier_file *file = files->all; file < files->all + files->count; file++) {
        close_queue(&file->reads);
        close_queue(&file->writes);
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += EXIT_WAIT_S;
    for (uint32_t i = 0; i < files->thread_count; i++)
        if (pthread_timedjoin_np(files->threads[i], NULL, &until)) return false;
    for (struct tier_file *file = files->all; file < files->all + files->count; file++) {
        cancel_queued(&file->reads);
        cancel_queued(&file->writes);
        if (file->fd >= 0) close(file->fd);
        if (file->direct_fd >= 0) close(file->direct_fd);
    }
    free(files->threads);
    free(files);
    return true;
}
