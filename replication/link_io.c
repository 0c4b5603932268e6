#include "replication/link_io.h"

#include "replication/copies/backup.h"
#include "replication/dispatch/forward.h"
#include "replication/link_upkeep.h"
#include "replication/receive.h"

enum { PROGRESS_BYTES = 1 << 20 };

struct link *link_accept(struct dataplane_worker *worker, void *connection,
                         const struct link_identity *identity, uint64_t now_ms) {
    core_observe(&worker->core, now_ms);
    struct link *link = links_accept(&worker->links, connection, identity);
    link_upkeep_forget_ended(worker);
    return link;
}

struct buffer *link_inbox(struct link *link) {
    return &link->inbox;
}

size_t link_wants(const struct link *link) {
    return frame_wants(buffer_data(&link->inbox), buffer_size(&link->inbox));
}

struct outbox *link_outbox(struct link *link) {
    return &link->out.outbox;
}

COLD static void hang_up_on_bad_input(struct dataplane_worker *worker, struct link *link) {
    const struct worker_core *core = &worker->core;
    if (link->state == LINK_READY)
        log_line(&core->config->logger, LOG_LEVEL_WARNING,
                 "closing a data link to %s: it sent a message that is not valid",
                 link_is_from_gateway(link)
                     ? "a gateway"
                     : address_format(&core->ring->members[link->member].address).text);
    links_hang_up(&worker->links, link);
    link_upkeep_forget_ended(worker);
}

void link_receive(struct link *link, uint64_t now_ms) {
    struct dataplane_worker *worker = worker_of_link(link);
    struct stream_receiver *receiver = stream_receiver_of(link);
    CHECK(link->state != LINK_CLOSED);
    core_observe(&worker->core, now_ms);
    link->heard_ms = worker->core.now_ms;
    if (!receive_frames(worker, link)) {
        hang_up_on_bad_input(worker, link);
        return;
    }
    /* A very large value must not look like a stalled stream while it is arriving. */
    bool is_arriving = buffer_size(&link->inbox) >= receiver->partial_bytes + PROGRESS_BYTES;
    if (is_arriving) receiver->partial_bytes = buffer_size(&link->inbox);
    if (receiver->acks_owed || is_arriving) backup_send_acks(link);
    if (UNLIKELY(forwarder_of(link)->queued.first)) forward_release(link);
    if (UNLIKELY(link->held_bytes || link->inbox.capacity > KEPT_BUFFER_BYTES ||
                 link->out.outbox.bytes.capacity > KEPT_BUFFER_BYTES))
        link_upkeep_count_memory(link, false);
}

void link_closed(struct link *link, uint64_t now_ms) {
    struct dataplane_worker *worker = worker_of_link(link);
    core_observe(&worker->core, now_ms);
    links_end(&worker->links, link);
    link_upkeep_forget_ended(worker);
}
