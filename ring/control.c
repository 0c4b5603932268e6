/* The control plane's life cycle, its messages' envelope, saving, and the order of a tick. */
#include "ring/control_state.h"
#include "ring/seal.h"
#include "ring/voter_choice.h"

#include <stdlib.h>

enum {
    ADRIFT_MS = 1000,    /* without a leader */
    UNSETTLED_MS = 5000, /* an epoch that takes longer has lost its voters */
    PAUSE_MS = 1000,     /* a beat that is so late means that this node was stopped */
    DISTRUST_MS = 3000,  /* for the living to refute verdicts that an outage or a pause caused */
    DEAD_RETRY_MS = 250,
    HEADER_TIMELINES = 2, /* enough for a follower that has yet to apply the latest */
};

uint64_t control_random_id(struct control *control) {
    return random_next(&control->random) | 1;
}

struct buffer *control_begin(struct control *control, enum message_kind kind, uint64_t to) {
    struct buffer *message = &control->message;
    seal_begin(message, CONTROL_WIRE_VERSION);
    wire_put_uint(message, kind);
    wire_put_uint(message, control->identity.lineage.cluster_id);
    wire_put_uint(message, control->identity.node_id);
    wire_put_uint(message, control->config.boot_id);
    wire_put_uint(message, to);
    const struct ledger *ledger = &control->era.ledger;
    timelines_put(message, &ledger->timelines, HEADER_TIMELINES);
    wire_put_uint(message, ledger->current ? ledger->current->epoch : 0);
    return message;
}

void control_send(struct control *control, enum message_kind kind, uint64_t to) {
    const struct peer *peer = census_find(&control->census, to);
    if (!peer) return;
    seal_end(&control->message);
    const char *data = buffer_data(&control->message);
    size_t size = buffer_size(&control->message);
    if (to == control->identity.node_id)
        wire_put_bytes(&control->loopback, data, size);
    else if (kind < MESSAGE_RAFT)
        control->host.send_packet(control->host.context, &peer->address, data, size);
    else
        control->host.send_message(control->host.context, &peer->address, data, size);
}

static void send_raft(void *context, uint64_t to, const void *data, size_t size) {
    struct control *control = context;
    struct peer *peer = census_find(&control->census, to);
    if (peer && control_leads(control) && !peer_is_live(peer) && !verdicts_hears(control, to)) {
        if (control->now_ms < peer->contact.retry_ms) return;
        peer->contact.retry_ms = control->now_ms + DEAD_RETRY_MS;
    }
    buffer_append(control_begin(control, MESSAGE_RAFT, to), data, size);
    control_send(control, MESSAGE_RAFT, to);
}

static void choose_voters(struct control *control) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    bool cannot_save[RING_MAX_MEMBERS];
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct peer *peer = census_find(&control->census, layout->members[i].node_id);
        cannot_save[i] = peer && peer->card.disk_failing;
    }
    struct voters wanted = voter_choice(layout, cannot_save, control->identity.node_id);
    if (!voters_equal(&wanted, &era->wanted)) era->wanted_ms = control->now_ms;
    era->wanted = wanted;
    era->wanted_is_stale = false;
}

static void note_layout(struct control *control) {
    struct era *era = &control->era;
    const struct layout *layout = era->ledger.current;
    era->self = layout_find(layout, control->identity.node_id);
    if (era->self != RING_NOBODY && layout->members[era->self].boot_id != control->config.boot_id)
        era->self = RING_NOBODY;
    /* An entry that names this boot comes after all that an earlier boot had applied. */
    era->lease.may_grant |= era->self != RING_NOBODY;
    choose_voters(control);
    era->watches = must_realloc(era->watches, layout->member_count + 1U, sizeof *era->watches);
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        struct watch *watch = &era->watches[i];
        if (i >= era->watch_count || watch->node_id != member->node_id ||
            watch->up_since != member->up_since)
            *watch = (struct watch){.node_id = member->node_id,
                                    .up_since = member->up_since,
                                    .since_ms = control->now_ms};
    }
    era->watch_count = layout->member_count;

    era->settled_ms = control->now_ms;
    era->lead.may_step = true;
    era->ring_is_stale = true;
}

static void apply_command(void *context, const void *command, size_t size) {
    struct control *control = context;
    const struct layout *before = control->era.ledger.current;
    if (!ledger_apply(&control->era.ledger, command, size)) return;
    control->era.ring_is_stale = control->has_news = true;
    if (control->era.ledger.current == before) return;
    note_layout(control);
    events_tell_epoch(control);
}

static void put_state(void *context, struct buffer *buffer) {
    const struct control *control = context;
    ledger_put(buffer, &control->era.ledger);
}

static void restore_state(void *context, const void *state, size_t size) {
    struct control *control = context;
    ledger_free(&control->era.ledger);
    control->era.ledger = ledger_decode(state, size);
    control->identity.pledge = (struct pledge){0};
    control->has_news = true;
    note_layout(control);
}

static bool may_elect(void *context, struct log_position last) {
    const struct control *control = context;
    return !disk_watch_is_failing(&control->save.disk, control->now_ms) &&
           rollback_may_elect(control, last);
}

static void free_era(struct era *era) {
    consensus_destroy(era->consensus);
    ledger_free(&era->ledger);
    free(era->watches);
    lease_free(&era->lease.own);
    grants_free(&era->lease.given);
    buffer_free(&era->lead.fills);
    buffer_free(&era->lead.stalls);
}

void control_enter(struct control *control, struct lineage lineage, struct journal journal) {
    struct era *era = &control->era;
    if (era->lease.until_ms) control->host.publish_lease(control->host.context, 0);
    free_era(era);
    /* A first leader gets twice as long. */
    *era = (struct era){.self = RING_NOBODY,
                        .led_ms = control->now_ms + ADRIFT_MS,
                        .leaderless_ms = control->now_ms};
    /* An earlier boot, or the cluster that this one replaces, may have given grants. */
    if (journal.snapshot.index) era->lease.quiet_until_ms = control->now_ms + LEASE_MEMORY_MS + 1;
    for (uint32_t i = 0; i < control->census.count; i++)
        control->census.peers[i].contact = (struct contact){0};
    control->identity.lineage = lineage;
    control->founding.attempt = 0;
    control->save.is_needed = control->has_news = true;
    struct consensus_host host = {send_raft,     apply_command, put_state, ledger_is_snapshot,
                                  restore_state, may_elect,     control};
    era->consensus =
        consensus_create(control->identity.node_id, journal,
                         (uint32_t)random_next(&control->random), &host, control->now_ms);
}

struct control *control_create(const struct control_config *config, const struct control_host *host,
                               const void *saved, size_t saved_size, uint64_t now_ms,
                               const char **error) {
    struct identity identity = {.node_id = config->node_id};
    struct journal journal = {0};
    *error = saved_size ? saved_decode(saved, saved_size, &identity, &journal) : NULL;
    if (*error) return NULL;
    struct control *control = must_calloc(1, sizeof *control);
    control->config = *config;
    control->host = *host;
    control->random.state = config->random_seed;
    control->now_ms = control->started_ms = control->next_beat_ms = now_ms;
    control->identity = control->save.durable = identity;
    control->identity.boot_count++;
    struct peer *self = census_add(&control->census, identity.node_id);
    self->boot_id = config->boot_id;
    self->address = config->address;
    self->card = (struct card){.profile = config->profile,
                               .settings = config->settings,
                               .expect = config->expect,
                               .blank = true};
    control_enter(control, identity.lineage, journal);
    return control;
}

void control_destroy(struct control *control) {
    if (!control) return;
    free_era(&control->era);
    census_free(&control->census);
    buffer_free(&control->message);
    buffer_free(&control->loopback);
    free(control);
}

uint64_t control_node_id(const struct control *control) {
    return control->identity.node_id;
}

uint32_t control_boot_count(const struct control *control) {
    return control->identity.boot_count;
}

const struct member *control_self(const struct control *control) {
    if (control->era.self == RING_NOBODY) return NULL;
    const struct member *member = &control->era.ledger.current->members[control->era.self];
    return member->up_since ? member : NULL;
}

bool control_is_adrift(const struct control *control) {
    const struct era *era = &control->era;
    return control->now_ms >= era->led_ms + ADRIFT_MS ||
           (era->ledger.previous && control->now_ms >= era->settled_ms + UNSETTLED_MS);
}

void control_set_address(struct control *control, const struct address *address) {
    census_find(&control->census, control->identity.node_id)->address = *address;
    control->era.ring_is_stale = control->era.ledger.current != NULL;
}

void control_note_peer(struct control *control, const struct peer *news) {
    if (news->node_id == control->identity.node_id) return;
    struct peer *peer = census_add(&control->census, news->node_id);
    const struct layout *layout = control->era.ledger.current;
    if (layout && !address_equal(&peer->address, &news->address))
        control->era.ring_is_stale |= layout_find(layout, news->node_id) != RING_NOBODY;
    control->era.wanted_is_stale |= peer->card.disk_failing != news->card.disk_failing;
    struct contact contact = peer->contact;
    *peer = *news;
    peer->contact = contact;
    if (peer_is_live(peer) && lineage_succeeds(&peer->card.lineage, &control->identity.lineage))
        control->founding.successor = peer->card.lineage;
    control->has_news = true;
}

void control_forget_peer(struct control *control, uint64_t node_id) {
    if (node_id != control->identity.node_id) census_remove(&control->census, node_id);
    control->era.wanted_is_stale = true;
}

static void dispatch(struct control *control, enum message_kind kind, struct peer *from,
                     struct wire_reader *reader) {
    struct era *era = &control->era;
    if (kind == MESSAGE_RAFT) {
        if (consensus_receive(era->consensus, from->node_id, reader, control->now_ms))
            from->contact.heard_ms = control->now_ms;
    } else if (!era->ledger.current) {
        return;
    } else if (kind < MESSAGE_RAFT) {
        leasing_receive(control, kind, from, reader);
    } else if (control_leads(control) && kind == MESSAGE_REPORT) {
        leader_receive_report(control, from, reader);
    } else if (control_leads(control) && kind == MESSAGE_STUCK) {
        verdicts_note_stuck(control, from);
    } else if (control_leads(control)) {
        orders_receive(control, from->node_id, reader);
    }
}

void control_receive(struct control *control, const void *data, size_t size, uint64_t now_ms) {
    control->now_ms = now_ms;
    struct wire_reader reader;
    if (seal_open(data, size, CONTROL_WIRE_VERSION, &reader) != SEAL_GOOD) return;
    enum message_kind kind = (enum message_kind)wire_get_uint(&reader, MESSAGE_RELEASE);
    uint64_t cluster_id = wire_get_uint(&reader, UINT64_MAX);
    struct peer *from = census_find(&control->census, wire_get_uint(&reader, UINT64_MAX));
    uint64_t boot_id = wire_get_uint(&reader, UINT64_MAX);
    if (wire_get_uint(&reader, UINT64_MAX) != control->identity.node_id || !from) return;
    struct timelines timelines = timelines_get(&reader);
    uint32_t epoch = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    if (kind >= MESSAGE_INVITE) {
        founding_receive(control, kind, from, &reader);
    } else if (cluster_id && cluster_id == control->identity.lineage.cluster_id &&
               !rollback_diverges_from(control, &timelines, epoch) &&
               !rollback_diverges_from(control, &from->card.timelines, 0)) {
        from->contact.boot_id = boot_id;
        dispatch(control, kind, from, &reader);
    }
}

static void deliver_loopback(struct control *control) {
    struct buffer batch = control->loopback;
    control->loopback = (struct buffer){0};
    struct wire_reader reader = wire_read(buffer_data(&batch), buffer_size(&batch));
    while (wire_left(&reader)) {
        size_t size = 0;
        const char *data = wire_get_bytes(&reader, SIZE_MAX, &size);
        control_receive(control, data, size, control->now_ms);
    }
    buffer_free(&batch);
}

/* No commit counts on what a node without a vote acknowledges. So if its disk fails, it goes on
 * following the log from memory, and keeps its lease and its copies. */
static void follow_without_disk(struct control *control) {
    struct consensus *consensus = control->era.consensus;
    if (!disk_watch_is_failing(&control->save.disk, control->now_ms) ||
        !consensus_needs_acknowledgement(consensus))
        return;
    struct voters voters = consensus_voters(consensus);
    if (voters_include(&voters, control->identity.node_id)) return;
    consensus_begin_save(consensus, control->now_ms);
    consensus_saved(consensus, control->now_ms);
    control->save.is_needed = true;
}

static void save_if_due(struct control *control) {
    struct consensus *consensus = control->era.consensus;
    bool has_changes = control->save.is_needed || consensus_needs_save(consensus);
    if (!disk_watch_is_due(&control->save.disk, has_changes, control->now_ms)) return;
    disk_watch_begin(&control->save.disk, control->now_ms);
    control->save.is_needed = false;
    control->save.running = control->identity;
    struct buffer state = {0};
    saved_encode(&state, &control->identity, consensus_journal(consensus));
    consensus_begin_save(consensus, control->now_ms);
    control->host.save(control->host.context, buffer_data(&state), buffer_size(&state));
    buffer_free(&state);
}

void control_saved(struct control *control, bool ok, uint64_t now_ms) {
    control->now_ms = now_ms;
    control->has_news = true;
    if (now_ms >= control->next_beat_ms + PAUSE_MS)
        disk_watch_excuse_pause(&control->save.disk, now_ms);
    disk_watch_end(&control->save.disk, ok, now_ms);
    if (!ok) return;
    control->save.durable = control->save.running;
    consensus_saved(control->era.consensus, now_ms);
}

static void note_leader(struct control *control) {
    struct era *era = &control->era;
    uint64_t now_ms = control->now_ms;
    /* With a lease this node was not cut off, whatever happened to the elections. */
    if (era->ledger.current && control_is_adrift(control) && era->lease.until_ms <= now_ms)
        era->trusted_ms = now_ms + DISTRUST_MS;
    uint64_t leader_id = consensus_leader(era->consensus, now_ms);
    *(leader_id ? &era->led_ms : &era->leaderless_ms) = now_ms;
    if (leader_id == era->leader_id) return;
    era->leader_id = leader_id;
    era->has_had_leader = true;
    era->lease.floor_told = 0;
    control->has_news = true;
    if (control_leads(control)) leader_begin(control);
}

static void beat(struct control *control) {
    struct era *era = &control->era;
    uint64_t now_ms = control->now_ms;
    if (now_ms >= control->next_beat_ms + PAUSE_MS) {
        era->trusted_ms = now_ms + DISTRUST_MS;
        era->led_ms = era->leaderless_ms = era->settled_ms = era->fated_ms = now_ms;
        era->clash_ms = 0;
        disk_watch_excuse_pause(&control->save.disk, now_ms);
    }
    control->next_beat_ms = now_ms + CONSENSUS_BEAT_MS;
    control->has_news = true;
    consensus_beat(era->consensus, now_ms);
}

static void review(struct control *control) {
    control->has_news = false;
    founding_review(control);
    presence_review(control);
    if (!control->era.ledger.current || *control->fatal) return;
    if (control->era.wanted_is_stale) choose_voters(control);
    if (control_leads(control)) leader_review(control);
    orders_repeat(control);
    events_review(control);
}

uint64_t control_tick(struct control *control, uint64_t now_ms) {
    control->now_ms = now_ms;
    bool is_beat = now_ms >= control->next_beat_ms;
    if (is_beat) beat(control);
    do {
        deliver_loopback(control);
        follow_without_disk(control);
        note_leader(control);
        if (control->has_news) review(control);
        if (control->era.ledger.current && !*control->fatal && !control->leave.is_released) {
            if (control->era.ring_is_stale) leasing_publish_ring(control);
            leasing_tick(control, is_beat);
        }
        is_beat = false;
    } while (control->has_news || buffer_size(&control->loopback));
    save_if_due(control);
    return control->next_beat_ms;
}

const char *control_fatal_error(const struct control *control) {
    return *control->fatal ? control->fatal : NULL;
}
