#include "replication/link_upkeep.h"

#include "replication/copies/backup.h"
#include "replication/copies/roles.h"
#include "replication/dispatch/forward.h"

void link_upkeep_forget_ended(struct dataplane_worker *worker) {
    for (struct link *link; (link = STAILQ_FIRST(&worker->links.ended));) {
        STAILQ_REMOVE_HEAD(&worker->links.ended, ended_entry);
        refill_stop(&worker->refill, link);
        roles_forget_link(&worker->copies, link);
        forward_abandon(link);
    }
}

NOINLINE void link_upkeep_count_memory(struct link *link, bool shrinks_empty) {
    struct buffer *queues[] = {&forwarder_of(link)->sent.bytes, &sender_of(link)->unacked.bytes};
    link_count_memory(link, queues, COUNT_OF(queues), shrinks_empty);
}

static void free_link(struct link *link) {
    request_link_free(request_link_of(link));
    links_free_link(link);
}

static void tick_ready_link(struct dataplane_worker *worker, struct link *link) {
    const struct forwarder *forwarder = forwarder_of(link);
    link_watch_silence(link, !array_is_empty(&forwarder->sent));
    forward_tick(&worker->links, link);
    if (outbox_size(&link->out.outbox)) link_send_soon(link);
    link_upkeep_count_memory(link, worker->core.awake_ms % SHRINK_EVERY_MS < SHRINK_FOR_MS);
    if (forwarder->queued.first || !array_is_empty(&forwarder->sent) ||
        !array_is_empty(&sender_of(link)->unacked))
        core_want_tick(&worker->core);
}

void link_upkeep_tick(struct dataplane_worker *worker) {
    struct worker_core *core = &worker->core;
    CHECK(STAILQ_EMPTY(&worker->links.ended));
    for (struct link *link = LIST_FIRST(&worker->links.all), *next = NULL; link; link = next) {
        next = LIST_NEXT(link, entry);
        if (link->state == LINK_READY) {
            tick_ready_link(worker, link);
        } else if (link->state == LINK_CLOSED && !link->holders && !link->is_unsent) {
            free_link(link);
        } else {
            core_want_tick(core);
            if (link->state == LINK_OPENING && core->awake_ms >= link->opened_ms + LINK_OPEN_MS)
                links_hang_up(&worker->links, link);
        }
    }
    links_dial(&worker->links);
}

/* Nothing that a gateway is sent has a duration, so it need not tell its own time. */
void link_upkeep_tell_clocks(struct dataplane_worker *worker) {
    const struct worker_core *core = &worker->core;
    worker->clocks_ms = UINT64_MAX;
    if (core->config->gateway_id) return;
    for (struct link *link = LIST_FIRST(&worker->links.all); link; link = LIST_NEXT(link, entry)) {
        if (link->state != LINK_READY || link->number >= MAX_OWNERS) continue;
        worker->clocks_ms = core->now_ms + CLOCK_EVERY_MS;
        if (link_is_from_gateway(link) &&
            (core->now_ms + CLOCK_EVERY_MS <= link->clock.told_ms + GATEWAY_CLOCK_EVERY_MS ||
             link_is_backed_up(link)))
            continue;
        if (!link_is_from_gateway(link)) link_watch_clock(link);
        link_tell_time(link);
        backup_tell_room(link);
        link_send_soon(link);
    }
}

void link_upkeep_send(struct dataplane_worker *worker, uint32_t most_links) {
    struct worker_core *core = &worker->core;
    for (struct link *link; most_links-- && (link = STAILQ_FIRST(&worker->links.unsent));) {
        STAILQ_REMOVE_HEAD(&worker->links.unsent, unsent_entry);
        link->is_unsent = false;
        if (link->state == LINK_CLOSED) continue;
        if (link->is_cross_zone) link_count_cross_zone(link, 0);
        core->host.send(core->host.context, link->connection);
        if (UNLIKELY(outbox_size(&link->out.outbox))) link_upkeep_count_memory(link, false);
    }
}

void link_upkeep_free_all(struct dataplane_worker *worker) {
    for (struct link *link = LIST_FIRST(&worker->links.all), *next = NULL; link; link = next) {
        next = LIST_NEXT(link, entry);
        free_link(link);
    }
    links_free(&worker->links);
}
