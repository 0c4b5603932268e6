#include "replication/link/link.h"

#include "base/state_machine.h"

static const state_set link_moves[] = {
    [LINK_OPENING] = STATE(LINK_READY) | STATE(LINK_CLOSED),
    [LINK_READY] = STATE(LINK_CLOSED),
    [LINK_CLOSED] = 0,
};

void link_set_state(struct link *link, enum link_state state) {
    STATE_MOVE(link_moves, link->state, state);
}

NOINLINE void link_tell_time(struct link *link) {
    message_put_clock(&link->out, peer_clock_tell(&link->clock, link->core->now_ms));
}

/* The dialler says nothing until it hears this, so a connection that it gave up on can at worst
 * displace a good one, and never delivers old records. */
void link_take_first_clock(struct link *link, struct clock_reading reading) {
    link_set_state(link, LINK_READY);
    peer_clock_hear(&link->clock, reading, link->core->now_ms);
    if (link->is_dialler) {
        link_tell_time(link);
        link_send_soon(link);
    } else {
        link->clock.told_ms = 0; /* the reading that we sent said nothing of the peer's clock */
    }
    frame_writer_end(&link->out); /* a link's first frame must be small */
    link->core->may_unblock = true;
}

void link_count_cross_zone(struct link *link, size_t received_bytes) {
    size_t written_bytes = link->out.earlier_bytes + link->out.frame_size;
    core_count(link->core, COUNTER_CROSS_ZONE_BYTES,
               received_bytes + written_bytes - link->counted_bytes);
    link->counted_bytes = written_bytes;
}

void link_ping(struct link *link) {
    message_put_ping(&link->out);
    link_send_soon(link);
}

static void start_ping_round(struct link *link) {
    link->pinged_ms = link->core->awake_ms;
    link_ping(link);
    core_want_tick(link->core);
}

void link_watch_silence(struct link *link, bool is_owed_replies) {
    CHECK(link->state == LINK_READY);
    link->quiet_ticks++;
    if (link->pinged_ms) {
        link->is_slow = link->core->awake_ms >= link->pinged_ms + LINK_SLOW_MS;
        core_want_tick(link->core);
    } else if (link->quiet_ticks >= PING_AFTER_TICKS && is_owed_replies) {
        start_ping_round(link);
    }
}

void link_watch_clock(struct link *link) {
    CHECK(link->state == LINK_READY);
    if (!link->pinged_ms && link->core->now_ms >= link->heard_ms + CLOCK_OVERDUE_MS)
        start_ping_round(link);
}

void link_note_life(struct link *link) {
    link->core->may_unblock |= link->is_slow;
    link->is_slow = false;
    link->pinged_ms = 0;
    link->quiet_ticks = 0;
}

/* Returns what the buffer holds beyond what every link may keep. */
static size_t shrink(struct buffer *buffer, bool shrinks_all, bool shrinks_empty) {
    if (buffer->capacity <= KEPT_BUFFER_BYTES) return 0;
    if (shrinks_all || (shrinks_empty && !buffer_size(buffer))) buffer_shrink(buffer);
    return buffer->capacity > KEPT_BUFFER_BYTES ? buffer->capacity : 0;
}

void link_count_memory(struct link *link, struct buffer *const *others, size_t count,
                       bool shrinks_empty) {
    struct worker_core *core = link->core;
    bool is_tight = budget_is_tight(core->share.budget);
    size_t bytes = shrink(&link->inbox, is_tight, shrinks_empty) +
                   shrink(&link->out.outbox.bytes, is_tight, shrinks_empty) +
                   outbox_count_memory(&link->out.outbox) - link->out.outbox.bytes.capacity;
    for (size_t i = 0; i < count; i++) bytes += shrink(others[i], is_tight, shrinks_empty);
    budget_hold(&core->share, &link->held_bytes, bytes);
    core->credit_bytes = credit_for_budget(core->share.budget);
    if (bytes) core_want_tick(core);
}
