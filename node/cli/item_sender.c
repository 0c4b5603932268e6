#include "node/cli/item_sender.h"

#include "node/items/item_format.h"
#include "node/system/clock.h"

#include <inttypes.h>

enum { MOST_ITEM_OVERHEAD_BYTES = 320 };

static struct transfer_request request_for_sent(const struct item_sender *sender) {
    return (struct transfer_request){.kind = sender->kind,
                                     .items = buffer_value(&sender->sent.items)};
}

static enum outcome finish_sent(struct item_sender *sender) {
    if (!buffer_size(&sender->sent.items)) return OUTCOME_OK;
    enum outcome outcome = remote_write(sender->remote, request_for_sent(sender),
                                        sender->sent.since_ms, sender->fates);
    buffer_clear(&sender->sent.items);
    return outcome;
}

static enum outcome send_items(struct item_sender *sender) {
    enum outcome outcome = finish_sent(sender);
    if (outcome != OUTCOME_OK || !buffer_size(&sender->gathered.items)) return outcome;
    struct item_run empty = sender->sent;
    sender->sent = sender->gathered;
    sender->gathered = empty;
    remote_write_early(sender->remote, request_for_sent(sender), sender->sent.since_ms);
    return OUTCOME_OK;
}

enum outcome item_sender_add(struct item_sender *sender, struct record item, uint64_t age_ms) {
    sender->count++;
    if (!item_age(&item, age_ms)) {
        sender->fates[FATE_EXPIRED]++;
        return OUTCOME_OK;
    }
    struct item_run *run = &sender->gathered;
    uint64_t now_ms = clock_now_ms();
    enum outcome outcome = OUTCOME_OK;
    if (buffer_size(&run->items) + item.value.size + MOST_ITEM_OVERHEAD_BYTES > UPLOAD_PIECE_BYTES)
        outcome = send_items(sender);
    if (!buffer_size(&run->items)) run->since_ms = now_ms;
    if (item.ttl_ms != TTL_FOREVER)
        item.ttl_ms =
            MIN_OF(item.ttl_ms, INT32_MAX * INT64_C(1000)) + (int64_t)(now_ms - run->since_ms);
    item_put(&run->items,
             &(struct record){
                 .key = item.key, .value = item.value, .ttl_ms = item.ttl_ms, .flags = item.flags});
    return outcome;
}

enum outcome item_sender_end(struct item_sender *sender, enum outcome outcome) {
    if (outcome == OUTCOME_OK) outcome = send_items(sender);
    if (outcome == OUTCOME_OK)
        outcome = finish_sent(sender);
    else
        remote_end_early_write(sender->remote, sender->fates);
    buffer_free(&sender->gathered.items);
    buffer_free(&sender->sent.items);
    return outcome;
}

void item_sender_print_summary(const struct item_sender *sender, const char *verb,
                               uint64_t started_ms) {
    static const char *const reasons[FATE_COUNT] = {
        [FATE_PRESENT] = "were already there",
        [FATE_ABSENT] = "were already gone",
        [FATE_EXPIRED] = "had expired",
        [FATE_CHANGED] = "were written or deleted here since the import began",
        [FATE_NOTES_LOST] = "may have changed here: their vnodes' notes were lost, or flushed",
        [FATE_TOO_LARGE] = "are larger than the cluster allows",
        [FATE_NO_ROOM] = "found no room"};
    printf("%s %" PRIu64 " items in %.1f s.\n", verb, sender->fates[FATE_DONE],
           (double)(clock_now_ms() - started_ms) / 1000);
    for (size_t fate = 0; fate < FATE_COUNT; fate++)
        if (reasons[fate] && sender->fates[fate])
            printf("Skipped %" PRIu64 " that %s.\n", sender->fates[fate], reasons[fate]);
}

enum outcome item_sender_check_limits(const struct item_sender *sender) {
    const char *advice = sender->fates[FATE_TOO_LARGE] ? "use `warmring config --max-item-size`"
                         : sender->fates[FATE_NO_ROOM] ? "add memory"
                                                       : NULL;
    return advice ? cli_fail(sender->remote->cli, OUTCOME_NO,
                             "some items did not fit; %s, and run this again", advice)
                  : OUTCOME_OK;
}
