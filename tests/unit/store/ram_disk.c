#include "tests/unit/store/ram_disk.h"

#include "base/check.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void enqueue(struct ram_disk *disk, struct disk_io *io) {
    pthread_mutex_lock(&disk->mutex);
    io->task.next = NULL;
    *disk->end = &io->task;
    disk->end = &io->task.next;
    pthread_mutex_unlock(&disk->mutex);
}

static void finish(struct ram_disk *disk, struct disk_io *io) {
    if ((io->is_write ? disk->failing_writes : disk->failing_reads) >> io->file & 1) {
        io->finish(io, EIO);
        return;
    }
    int fd = disk->fds[io->file];
    CHECK((io->is_write ? pwrite(fd, io->bytes, io->size, (off_t)io->offset)
                        : pread(fd, io->bytes, io->size, (off_t)io->offset)) == io->size);
    pthread_mutex_lock(&disk->mutex);
    disk->reads += !io->is_write;
    *(io->is_write ? &disk->written_bytes : &disk->read_bytes) += io->size;
    pthread_mutex_unlock(&disk->mutex);
    io->finish(io, 0);
}

static void start(void *context, struct disk_io *io) {
    struct ram_disk *disk = context;
    CHECK(io->file < disk->file_count &&
          (off_t)(io->offset + io->size) <= lseek(disk->fds[io->file], 0, SEEK_END));
    if (io->is_write || disk->defers_reads || disk->hanging >> io->file & 1)
        enqueue(disk, io);
    else
        finish(disk, io);
}

struct ram_disk *ram_disk_create(struct disk_config *config) {
    struct ram_disk *disk = must_calloc(1, sizeof *disk);
    pthread_mutex_init(&disk->mutex, NULL);
    disk->end = &disk->first;
    disk->file_count = config->file_count;
    for (uint32_t i = 0; i < config->file_count; i++) {
        disk->fds[i] = memfd_create("tier", 0);
        CHECK(!ftruncate(disk->fds[i], (off_t)config->file_bytes[i]));
        config->file_names[i] = "tier";
    }
    config->start = start;
    config->context = disk;
    return disk;
}

void ram_disk_destroy(struct ram_disk *disk) {
    if (!disk) return;
    CHECK(!disk->first);
    for (uint32_t i = 0; i < disk->file_count; i++) close(disk->fds[i]);
    pthread_mutex_destroy(&disk->mutex);
    free(disk);
}

void ram_disk_run(struct ram_disk *disk) {
    if (!disk) return;
    pthread_mutex_lock(&disk->mutex);
    struct task *task = disk->first;
    disk->first = NULL;
    disk->end = &disk->first;
    pthread_mutex_unlock(&disk->mutex);
    while (task) {
        struct disk_io *io = CONTAINER_OF(task, struct disk_io, task);
        task = task->next;
        if (disk->hanging >> io->file & 1)
            enqueue(disk, io);
        else
            finish(disk, io);
    }
}
