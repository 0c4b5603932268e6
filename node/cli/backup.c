/* The commands dump and restore. */
#include "node/cli/item_sender.h"
#include "node/cli/progress.h"
#include "node/cli/walk.h"
#include "node/items/item_file.h"
#include "node/system/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct dumping {
    struct cli *cli;
    struct item_writer writer;
};

static enum outcome check_output(const struct dumping *dumping) {
    int error = dumping->writer.error;
    return error ? cli_fail(dumping->cli, OUTCOME_NO, "cannot write the dump: %s", strerror(error))
                 : OUTCOME_OK;
}

static enum outcome dump_item(void *context, const struct record *item, uint64_t wall_ms) {
    struct dumping *dumping = context;
    item_writer_add(&dumping->writer, item, wall_ms);
    return check_output(dumping);
}

static enum outcome dump_from(struct remote *remote) {
    uint64_t started_ms = clock_now_ms();
    struct dumping dumping = {remote->cli, {.fd = STDOUT_FILENO}};
    struct item_writer *writer = &dumping.writer;
    item_writer_begin(
        writer, &(struct file_head){.purpose = FILE_DUMP, .written_ms = clock_wall_us() / 1000});
    struct walk walk = {.each = dump_item, .context = &dumping};
    enum outcome outcome = walk_run(&walk, remote);
    if (item_writer_end(writer, outcome == OUTCOME_OK) && fsync(writer->fd) && errno != EINVAL)
        writer->error = errno;
    if (outcome == OUTCOME_OK) outcome = check_output(&dumping);
    if (outcome == OUTCOME_OK)
        (void)fprintf(stderr, "Dumped %" PRIu64 " items (%.1f MB) in %.1f s.\n", walk.count,
                      (double)writer->bytes / 1e6, (double)(clock_now_ms() - started_ms) / 1000);
    return outcome;
}

enum outcome cli_dump(struct cli *cli) {
    if (isatty(STDOUT_FILENO))
        return cli_fail(cli, OUTCOME_USAGE, "a dump is not text; send it to a file or a pipe");
    struct remote remote = {.cli = cli};
    enum outcome outcome = remote_open(&remote);
    if (outcome == OUTCOME_OK) outcome = dump_from(&remote);
    remote_close(&remote);
    return outcome;
}

static enum outcome blame_file(struct cli *cli, const struct item_reader *reader) {
    return cli_fail(cli, OUTCOME_NO, "%s %s",
                    reader->fd == STDIN_FILENO ? "the input" : cli->operand, reader->failure.text);
}

/* A dump from a machine whose clock is ahead counts as new. */
static enum outcome restore_block(struct item_sender *sender, struct item_reader *reader,
                                  const struct block *block) {
    struct wire_reader items = wire_read(block->body, block->size);
    uint64_t dumped_ms = wire_get_uint(&items, UINT64_MAX);
    uint64_t wall_ms = clock_wall_us() / 1000;
    dumped_ms = MIN_OF(dumped_ms, wall_ms);
    enum outcome outcome = OUTCOME_OK;
    for (struct record item; outcome == OUTCOME_OK && item_read(&items, &item);) {
        if (item.ttl_ms != TTL_FOREVER) wall_ms = MAX_OF(clock_wall_us() / 1000, dumped_ms);
        outcome = item_sender_add(sender, item, wall_ms - dumped_ms);
    }
    if (!items.failed) return outcome;
    item_reader_reject(reader);
    return blame_file(sender->remote->cli, reader);
}

/* The items before any damage are good, and are all restored. */
static enum outcome restore_to(struct remote *remote, struct item_reader *reader) {
    uint64_t started_ms = clock_now_ms();
    struct stat status;
    uint64_t total_bytes = fstat(reader->fd, &status) ? 0 : (uint64_t)status.st_size;
    struct item_sender sender = {.remote = remote, .kind = TRANSFER_ADD};
    struct progress_line progress = {0};
    enum outcome outcome = OUTCOME_OK;
    bool is_whole = false;
    for (struct block block;
         outcome == OUTCOME_OK && !is_whole && item_reader_next(reader, &block);) {
        is_whole = block.kind == BLOCK_END;
        if (block.kind == BLOCK_ITEMS) outcome = restore_block(&sender, reader, &block);
        progress_show(&progress, sender.count, reader->bytes, total_bytes);
    }
    outcome = item_sender_end(&sender, outcome);
    progress_end(&progress);
    item_sender_print_summary(&sender, "Restored", started_ms);
    if (outcome != OUTCOME_OK) return outcome;
    return is_whole ? item_sender_check_limits(&sender) : blame_file(remote->cli, reader);
}

static enum outcome restore_from(struct cli *cli, struct item_reader *reader) {
    struct file_head head;
    if (!item_reader_begin(reader, &head)) return blame_file(cli, reader);
    if (head.purpose != FILE_DUMP)
        return cli_fail(cli, OUTCOME_NO, "%s is not a dump, but one node's file for -e",
                        cli->operand);
    struct remote remote = {.cli = cli};
    enum outcome outcome = remote_open(&remote);
    if (outcome == OUTCOME_OK) outcome = restore_to(&remote, reader);
    remote_close(&remote);
    return outcome;
}

enum outcome cli_restore(struct cli *cli) {
    bool is_input = strcmp(cli->operand, "-") == 0;
    struct item_reader reader = {.fd = is_input ? STDIN_FILENO
                                                : open(cli->operand, O_RDONLY | O_CLOEXEC)};
    if (reader.fd < 0)
        return cli_fail(cli, OUTCOME_NO, "cannot open %s: %s", cli->operand, strerror(errno));
    enum outcome outcome = restore_from(cli, &reader);
    item_reader_free(&reader);
    if (!is_input) close(reader.fd);
    return outcome;
}
