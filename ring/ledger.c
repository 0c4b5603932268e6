#include "ring/ledger.h"

enum command { COMMAND_OPEN, COMMAND_SETTLE, COMMAND_TIMELINE };

void ledger_free(struct ledger *ledger) {
    layout_destroy(ledger->current);
    layout_destroy(ledger->previous);
    *ledger = (struct ledger){0};
}

void ledger_put_open(struct buffer *command, const struct ledger *ledger,
                     const struct layout *next) {
    wire_put_uint(command, COMMAND_OPEN);
    layout_put(command, ledger->current, next);
}

void ledger_put_settle(struct buffer *command, const struct ledger *ledger) {
    wire_put_uint(command, COMMAND_SETTLE);
    wire_put_uint(command, ledger->current->epoch);
}

void ledger_put_timeline(struct buffer *command, uint32_t id) {
    wire_put_uint(command, COMMAND_TIMELINE);
    wire_put_uint(command, id);
}

static bool open_epoch(struct ledger *ledger, struct wire_reader *reader) {
    if (ledger->previous) return false;
    struct layout *next = layout_get(reader, ledger->current);
    if (!wire_done(reader)) {
        layout_destroy(next);
        return false;
    }
    ledger->previous = ledger->current;
    ledger->current = next;
    return true;
}

static bool settle_epoch(struct ledger *ledger, struct wire_reader *reader) {
    uint64_t epoch = wire_get_uint(reader, UINT32_MAX);
    if (!wire_done(reader) || !ledger->previous || epoch != ledger->current->epoch) return false;
    layout_destroy(ledger->previous);
    ledger->previous = NULL;
    return true;
}

static bool begin_timeline(struct ledger *ledger, struct wire_reader *reader) {
    uint32_t id = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    if (!wire_done(reader) || ledger->timelines.number == INT32_MAX) return false;
    timelines_begin(&ledger->timelines, (struct timeline_start){id, ledger->current->epoch + 1});
    return true;
}

bool ledger_apply(struct ledger *ledger, const void *command, size_t size) {
    struct wire_reader reader = wire_read(command, size);
    if (!ledger->current) return false;
    switch (wire_get_uint(&reader, COMMAND_TIMELINE)) {
    case COMMAND_OPEN:
        return open_epoch(ledger, &reader);
    case COMMAND_SETTLE:
        return settle_epoch(ledger, &reader);
    default:
        return begin_timeline(ledger, &reader);
    }
}

/* The timelines, the last settled layout, then the open one, if any, as its difference. */
void ledger_put(struct buffer *buffer, const struct ledger *ledger) {
    timelines_put(buffer, &ledger->timelines, TIMELINES_KEPT);
    layout_put(buffer, NULL, ledger_settled(ledger));
    if (ledger->previous) layout_put(buffer, ledger->previous, ledger->current);
}

struct ledger ledger_decode(const void *data, size_t size) {
    struct wire_reader reader = wire_read(data, size);
    struct ledger ledger = {.timelines = timelines_get(&reader)};
    ledger.current = layout_get(&reader, NULL);
    if (wire_left(&reader) && !open_epoch(&ledger, &reader)) ledger_free(&ledger);
    return ledger;
}

bool ledger_is_snapshot(const void *data, size_t size) {
    struct ledger ledger = ledger_decode(data, size);
    bool is_good = ledger.current != NULL;
    ledger_free(&ledger);
    return is_good;
}
