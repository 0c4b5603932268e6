/* The commands keys and delete. */
#include "node/cli/confirm.h"
#include "node/cli/item_sender.h"
#include "node/cli/walk.h"
#include "node/system/clock.h"
#include "node/transfer/copy_map.h"

#include <inttypes.h>
#include <unistd.h>

enum { MOST_PASSES = 3 };

/* A backslash is escaped only before an x, which is enough to keep all keys apart. */
void cli_escape_key(const struct key *key, bool for_json, struct buffer *out) {
    json_t *text = json_stringn(key->data, key->size); /* NULL unless it is UTF-8 */
    for (size_t i = 0; i < key->size; i++) {
        uint8_t byte = (uint8_t)key->data[i];
        bool starts_control = byte == 0xc2 && text && (uint8_t)key->data[i + 1] < 0xa0;
        bool ends_control = i && (uint8_t)key->data[i - 1] == 0xc2 && byte < 0xa0;
        bool mimics_escape = byte == '\\' && i + 1 < key->size && key->data[i + 1] == 'x';
        if (byte <= ' ' || byte == 0x7f || (byte > 0x7f && !text) || starts_control ||
            ends_control || mimics_escape)
            buffer_printf(out, for_json ? "\\\\x%02x" : "\\x%02x", byte);
        else if (for_json && (byte == '"' || byte == '\\'))
            buffer_printf(out, "\\%c", byte);
        else
            buffer_append(out, &byte, 1);
    }
    json_decref(text);
}

struct key_printer {
    struct cli *cli;
    struct buffer line;
    bool has_printed;
};

/* The failure to write is reported on the way out, unless the reader has merely had enough. */
static enum outcome print_key(void *context, const struct record *item, uint64_t wall_ms) {
    (void)wall_ms;
    struct key_printer *printer = context;
    struct buffer *line = &printer->line;
    bool json = printer->cli->json;
    buffer_clear(line);
    if (json) buffer_printf(line, "%s\n\"", printer->has_printed ? "," : "[");
    cli_escape_key(&item->key, json, line);
    buffer_append(line, json ? "\"" : "\n", 1);
    printer->has_printed = true;
    return fwrite(buffer_data(line), buffer_size(line), 1, stdout) ? OUTCOME_OK : OUTCOME_NO;
}

enum outcome cli_keys(struct cli *cli) {
    struct remote remote = {.cli = cli};
    struct key_printer printer = {.cli = cli};
    struct walk walk = {.prefix = cli->prefix,
                        .keys_only = true,
                        .each = print_key,
                        .context = &printer,
                        .hides_progress = isatty(STDOUT_FILENO)};
    enum outcome outcome = remote_open(&remote);
    if (outcome == OUTCOME_OK) outcome = walk_run(&walk, &remote);
    if (outcome == OUTCOME_OK && cli->json) puts(printer.has_printed ? "\n]" : "[]");
    buffer_free(&printer.line);
    remote_close(&remote);
    return outcome;
}

static enum outcome delete_key(void *sender, const struct record *item, uint64_t wall_ms) {
    (void)wall_ms;
    return item_sender_add(sender, *item, 0);
}

/* A copy that is away or being filled cannot be listed, and may have a key that the others have
 * evicted. So a pass is final only if there was no such copy from its start to its end. */
static enum outcome make_pass(struct item_sender *sender, bool *is_final) {
    struct remote *remote = sender->remote;
    uint32_t epoch = remote->ring->epoch;
    struct walk walk = {
        .prefix = remote->cli->prefix, .keys_only = true, .each = delete_key, .context = sender};
    enum outcome outcome = item_sender_end(sender, walk_run(&walk, remote));
    *is_final = outcome == OUTCOME_OK && remote_refresh(remote) && remote->ring->epoch == epoch &&
                copy_map_is_whole(remote->ring);
    return outcome;
}

static enum outcome delete_through(struct remote *remote) {
    uint64_t started_ms = clock_now_ms();
    struct item_sender sender = {.remote = remote, .kind = TRANSFER_DELETE};
    enum outcome outcome = OUTCOME_OK;
    bool is_final = false;
    for (int pass = 0; pass < MOST_PASSES && outcome == OUTCOME_OK && !is_final; pass++)
        outcome = make_pass(&sender, &is_final);

    /* A key that its primary had evicted was still deleted from the copy that listed it. */
    sender.fates[FATE_DONE] += sender.fates[FATE_ABSENT];
    sender.fates[FATE_ABSENT] = 0;
    if (remote->cli->json)
        printf("{\"deleted\": %" PRIu64 ", \"complete\": %s}\n", sender.fates[FATE_DONE],
               is_final ? "true" : "false");
    else
        item_sender_print_summary(&sender, "Deleted", started_ms);
    if (outcome != OUTCOME_OK || is_final) return outcome;
    return cli_fail(remote->cli, OUTCOME_NO,
                    "some copies are away or being filled, and may have keys that the others have "
                    "evicted; run this again once `warmring status` is ok");
}

enum outcome cli_delete(struct cli *cli) {
    if (!cli->prefix || !cli->prefix[0])
        return cli_fail(cli, OUTCOME_USAGE, "--prefix is missing or empty");
    struct remote remote = {.cli = cli};
    enum outcome outcome = remote_open(&remote);
    if (outcome == OUTCOME_OK) outcome = confirm_deletion(cli);
    if (outcome == OUTCOME_OK) remote_refresh(&remote);
    if (outcome == OUTCOME_OK) outcome = delete_through(&remote);
    remote_close(&remote);
    return outcome;
}
