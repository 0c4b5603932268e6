/* The protocol: probes, their answers, news and the full exchange.
 *
 * Where it departs from the paper (Das, Gupta and Motivala, 2002):
 * - A probe is a series of pings, and only the prober's own series leads to a verdict. It counts
 *   pings, not time, so a node that was paused blames nobody for it, and no timeout has to grow
 *   with the cluster.
 * - Every second probe goes to the next node id, so each node is probed within two periods however
 *   many there are.
 * - Every header says what its sender believes of the receiver, which can thus refute at once.
 * - Rosters are exchanged in full only while their digests differ. */
#include "membership/swim.h"

#include "base/random.h"
#include "membership/seeds.h"

#include <stdlib.h>

enum {
    PERIOD_MS = 200, /* between probes */
    PING_MS = 150,   /* between the pings of one probe */
    PINGS_TO_SUSPECT = 3,
    PINGS_TO_DIE = 11, /* 1,650 ms, after at most two periods of waiting for the probe */
    RELAYS = 3,        /* that pass on each ping after the first */
    MAX_PROBES = 32,
    NEWS_MS = 50,
    RESET_MS = 1000,              /* a refusal this soon after a reset is a verdict */
    EXCHANGE_MS = 1000,           /* rosters may differ this long, as news spreads */
    EXCHANGE_MS_PER_MEMBER = 20,  /* and longer with their size, which keeps the traffic level */
    TWIN_AGE_TOLERANCE_MS = 1000, /* twins closer in age are ranked by boot id */
};

struct probe {
    uint64_t node_id;
    uint64_t started_ms, next_ms;
    uint32_t pings;
};

struct swim {
    struct roster roster;
    struct seeds seeds;
    struct random random;
    struct buffer out;
    uint64_t created_ms, next_period_ms, next_news_ms;
    uint64_t next_greeting_ms; /* before this, meeting a node does not start an exchange */
    uint64_t exchange_ms;      /* when to exchange if digests still differ; 0 while they agree */
    uint64_t probed_id;        /* where the round of all members has got to */
    bool successors_turn;
    struct address twin;
    size_t probe_count;
    struct probe probes[MAX_PROBES];
};

struct swim *swim_create(const struct swim_config *config, const struct swim_host *host,
                         uint64_t now_ms) {
    CHECK(config->node_id && config->boot_id && config->address.port);
    struct swim *swim = must_calloc(1, sizeof *swim);
    roster_init(&swim->roster, config, host, now_ms);
    swim->random.state = config->random_seed;
    swim->created_ms = now_ms;
    swim->probed_id = random_next(&swim->random);
    return swim;
}

void swim_destroy(struct swim *swim) {
    if (!swim) return;
    roster_free(&swim->roster);
    seeds_free(&swim->seeds);
    buffer_free(&swim->out);
    free(swim);
}

/* Sending */

struct envelope {
    enum packet_kind kind;
    uint64_t node_id; /* 0: whoever is there */
    struct address to, via;
    struct echo echo;
    bool introduce; /* with this node's own rumour, which always comes first */
    bool with_news;
};

static void put_entry(struct swim *swim, const struct entry *entry) {
    struct rumour rumour = entry_rumour(entry);
    packet_put_rumour(&swim->out, &rumour);
}

static void begin(struct swim *swim, const struct envelope *envelope, uint64_t now_ms) {
    const struct entry *self = swim->roster.self;
    const struct entry *receiver = entries_find(&swim->roster.all, envelope->node_id);
    struct header header = {
        .kind = envelope->kind,
        .sender = entry_claim(self),
        .receiver = receiver ? entry_claim(receiver) : (struct claim){0},
        .cluster_id = self->member.cluster_id,
        .uptime_ms = now_ms - swim->created_ms,
        .address = self->member.address,
        .via = envelope->via,
        .digest = swim->roster.digest,
        .echo = envelope->echo,
    };
    buffer_clear(&swim->out);
    if (envelope->via.port) packet_put_relay(&swim->out, envelope->node_id);
    packet_put_header(&swim->out, &header);
    if (envelope->introduce) put_entry(swim, self);
}

static void send_packet(struct swim *swim, const struct envelope *envelope, uint64_t now_ms) {
    const struct swim_host *host = &swim->roster.host;
    begin(swim, envelope, now_ms);
    if (envelope->with_news) roster_put_news(&swim->roster, &swim->out, SWIM_PACKET_BYTES, now_ms);
    host->send_packet(host->context, envelope->via.port ? &envelope->via : &envelope->to,
                      buffer_data(&swim->out), buffer_size(&swim->out));
}

static void send_hello(struct swim *swim, uint64_t node_id, const struct address *to,
                       uint64_t now_ms) {
    struct envelope hello = {PACKET_HELLO, node_id, *to, .echo.seed = *to, .introduce = true};
    send_packet(swim, &hello, now_ms);
}

static void send_roster(struct swim *swim, enum packet_kind kind, const struct header *peer,
                        uint64_t now_ms) {
    const struct roster *roster = &swim->roster;
    begin(swim, &(struct envelope){kind, peer->sender.node_id, .introduce = true}, now_ms);
    for (size_t i = 0; i < roster->all.count; i++)
        if (roster->all.at[i] != roster->self) put_entry(swim, roster->all.at[i]);
    roster->host.send_message(roster->host.context, &peer->address, buffer_data(&swim->out),
                              buffer_size(&swim->out));
}

/* Probing */

static struct probe *find_probe(struct swim *swim, uint64_t node_id) {
    for (size_t i = 0; i < swim->probe_count; i++)
        if (swim->probes[i].node_id == node_id) return &swim->probes[i];
    return NULL;
}

static void start_probe(struct swim *swim, const struct entry *entry, uint64_t now_ms) {
    if (swim->probe_count == MAX_PROBES || find_probe(swim, entry->member.node_id)) return;
    swim->probes[swim->probe_count++] = (struct probe){entry->member.node_id, now_ms, now_ms, 0};
}

static void end_probe(struct swim *swim, struct probe *probe) {
    if (probe) *probe = swim->probes[--swim->probe_count];
}

/* Up to `most` other live members that are not being probed, going round from a node id. */
static size_t pick_members(struct swim *swim, uint64_t from_id, const struct entry **picked,
                           size_t most) {
    const struct entries *listed = &swim->roster.listed;
    size_t first = entries_seek(listed, from_id);
    size_t count = 0;
    for (size_t i = 0; i < listed->count && count < most; i++) {
        const struct entry *entry = listed->at[(first + i) % listed->count];
        const struct probe *probe = find_probe(swim, entry->member.node_id);
        if (entry != swim->roster.self && entry_is_live(entry) && !(probe && probe->pings > 1))
            picked[count++] = entry;
    }
    return count;
}

static size_t pick_at_random(struct swim *swim, const struct entry **picked, size_t most) {
    const struct entries *listed = &swim->roster.listed;
    const struct entry *first = listed->at[random_below(&swim->random, (uint32_t)listed->count)];
    return pick_members(swim, first->member.node_id, picked, most);
}

static void send_pings(struct swim *swim, const struct entry *entry, bool relayed,
                       uint64_t now_ms) {
    struct envelope ping = {PACKET_PING, entry->member.node_id, entry->member.address,
                            .with_news = !relayed};
    send_packet(swim, &ping, now_ms);
    const struct entry *relays[RELAYS];
    size_t count = relayed ? pick_at_random(swim, relays, RELAYS) : 0;
    for (size_t i = 0; i < count; i++) {
        ping.via = relays[i]->member.address;
        send_packet(swim, &ping, now_ms);
    }
}

/* Returns whether the probe goes on. */
static bool advance_probe(struct swim *swim, struct probe *probe, uint64_t now_ms) {
    struct entry *entry = entries_find(&swim->roster.listed, probe->node_id);
    if (!entry || !entry_is_live(entry)) return false;
    if (probe->pings == PINGS_TO_DIE) {
        roster_judge(&swim->roster, entry, VERDICT_SILENT, now_ms);
        return false;
    }
    if (probe->pings >= PINGS_TO_SUSPECT)
        roster_judge(&swim->roster, entry, VERDICT_SUSPECT, now_ms);
    probe->pings++;
    probe->next_ms = MAX_OF(probe->next_ms + PING_MS, now_ms + PING_MS / 2);
    send_pings(swim, entry, probe->pings > 1, now_ms);
    return true;
}

static void probe_next_member(struct swim *swim, uint64_t now_ms) {
    const struct entry *successor = NULL;
    if (!pick_members(swim, swim->roster.self->member.node_id, &successor, 1)) return;
    const struct entry *target = successor;
    swim->successors_turn = !swim->successors_turn;
    if (!swim->successors_turn) {
        const struct entry *next[2] = {successor, successor};
        pick_members(swim, swim->probed_id + 1, next, COUNT_OF(next));
        target = next[0] == successor ? next[1] : next[0];
        swim->probed_id = target->member.node_id;
    }
    start_probe(swim, target, now_ms);
}

/* Takes over from a prober whose verdict, or whose suspect's refutation, has not arrived. */
static void probe_overdue_suspect(struct swim *swim, uint64_t now_ms) {
    const struct entries *listed = &swim->roster.listed;
    size_t first = random_below(&swim->random, (uint32_t)listed->count);
    for (size_t i = 0; i < listed->count; i++) {
        const struct entry *entry = listed->at[(first + i) % listed->count];
        if (entry->verdict != VERDICT_SUSPECT || now_ms < entry->check_ms ||
            find_probe(swim, entry->member.node_id))
            continue;
        start_probe(swim, entry, now_ms);
        return;
    }
}

/* Each of the dead gets about one hello a period from all of the live together. */
static void greet_the_dead(struct swim *swim, uint64_t now_ms) {
    const struct roster *roster = &swim->roster;
    size_t dead = roster->all.count - roster->live_count;
    size_t choice = random_below(&swim->random, (uint32_t)MAX_OF(dead, roster->live_count));
    for (size_t i = 0; choice < dead && i < roster->all.count; i++) {
        const struct entry *entry = roster->all.at[i];
        if (!entry_is_live(entry) && choice-- == 0)
            send_hello(swim, entry->member.node_id, &entry->member.address, now_ms);
    }
}

static void run_period(struct swim *swim, uint64_t now_ms) {
    swim->next_period_ms = MAX_OF(swim->next_period_ms + PERIOD_MS, now_ms + PERIOD_MS / 2);
    roster_forget(&swim->roster, now_ms);
    probe_next_member(swim, now_ms);
    probe_overdue_suspect(swim, now_ms);
    greet_the_dead(swim, now_ms);
    struct address seeds[SEEDS_PER_ROUND];
    size_t count = seeds_pick(&swim->seeds, &swim->roster, now_ms, seeds);
    for (size_t i = 0; i < count; i++) send_hello(swim, 0, &seeds[i], now_ms);
}

static bool has_news(const struct swim *swim) {
    return !TAILQ_EMPTY(&swim->roster.news) && swim->roster.live_count > 1;
}

static void spread_news(struct swim *swim, uint64_t now_ms) {
    swim->next_news_ms = now_ms + NEWS_MS;
    const struct entry *targets[NEWS_FANOUT];
    size_t count = pick_at_random(swim, targets, NEWS_FANOUT);
    for (size_t i = 0; i < count && has_news(swim); i++) {
        const struct swim_member *member = &targets[i]->member;
        struct envelope news = {PACKET_NEWS, member->node_id, member->address, .with_news = true};
        send_packet(swim, &news, now_ms);
    }
}

uint64_t swim_tick(struct swim *swim, uint64_t now_ms) {
    if (swim->twin.port) return now_ms + PERIOD_MS;
    if (now_ms >= swim->next_period_ms) run_period(swim, now_ms);
    uint64_t next_ms = swim->next_period_ms;
    for (size_t i = swim->probe_count; i-- > 0;) {
        struct probe *probe = &swim->probes[i];
        if (now_ms < probe->next_ms || advance_probe(swim, probe, now_ms))
            next_ms = MIN_OF(next_ms, probe->next_ms);
        else
            end_probe(swim, probe);
    }
    if (has_news(swim) && now_ms >= swim->next_news_ms) spread_news(swim, now_ms);
    return has_news(swim) ? MIN_OF(next_ms, swim->next_news_ms) : next_ms;
}

/* Receiving */

static void hear(struct swim *swim, const struct rumour *rumour, enum source source,
                 uint64_t now_ms) {
    const struct swim_member *self = &swim->roster.self->member;
    if (rumour->claim.node_id != self->node_id) {
        if (roster_hear(&swim->roster, rumour, source, now_ms))
            end_probe(swim, find_probe(swim, rumour->claim.node_id));
    } else if (roster_defend(&swim->roster, &rumour->claim) &&
               rumour->claim.boot_id != self->boot_id) {
        send_hello(swim, 0, &rumour->address, now_ms); /* an earlier boot will not answer */
    }
}

/* Returns whether the sender is trusted. Anybody is believed about itself. */
static bool hear_all(struct swim *swim, const struct header *header, struct wire_reader *reader,
                     enum source source, uint64_t now_ms) {
    struct rumour rumour;
    bool more = packet_next_rumour(reader, &rumour);
    if (more && rumour.claim.node_id == header->sender.node_id) {
        hear(swim, &rumour, SOURCE_NEWS, now_ms);
        more = packet_next_rumour(reader, &rumour);
    }
    bool trusted = roster_trusts(&swim->roster, header);
    for (; more && trusted; more = packet_next_rumour(reader, &rumour))
        hear(swim, &rumour, source, now_ms);
    if (header->receiver.node_id == swim->roster.self->member.node_id)
        roster_defend(&swim->roster, &header->receiver);
    return trusted;
}

static bool knows_this_node(const struct swim *swim, const struct header *header) {
    struct claim own = entry_claim(swim->roster.self);
    return header->receiver.node_id == own.node_id && !claim_overrides(&own, &header->receiver);
}

static struct envelope reply_to(const struct header *header, enum packet_kind kind) {
    return (struct envelope){kind, header->sender.node_id, header->address, .via = header->via};
}

static void answer_ping(struct swim *swim, const struct header *ping, bool trusted,
                        uint64_t now_ms) {
    struct envelope ack = reply_to(ping, PACKET_ACK);
    ack.echo = (struct echo){ping->sender.boot_id, ping->uptime_ms, ping->echo.seed};
    ack.introduce = !knows_this_node(swim, ping);
    ack.with_news = trusted;
    send_packet(swim, &ack, now_ms);
}

static void compare_rosters(struct swim *swim, const struct header *ack, uint64_t now_ms) {
    if (ack->digest == swim->roster.digest) {
        swim->exchange_ms = 0;
        return;
    }
    bool just_met = ack->echo.seed.port && now_ms >= swim->next_greeting_ms;
    bool due = just_met || (swim->exchange_ms && now_ms >= swim->exchange_ms);
    uint64_t later_ms = now_ms + EXCHANGE_MS + EXCHANGE_MS_PER_MEMBER * swim->roster.live_count;
    if (due || !swim->exchange_ms) swim->exchange_ms = later_ms;
    if (just_met) swim->next_greeting_ms = later_ms;
    if (due) send_roster(swim, PACKET_EXCHANGE, ack, now_ms);
}

static void meet_twin(struct swim *swim, const struct header *ack, uint64_t now_ms) {
    int64_t older_by_ms = (int64_t)ack->uptime_ms - (int64_t)(now_ms - swim->created_ms);
    bool yields = llabs(older_by_ms) < TWIN_AGE_TOLERANCE_MS
                      ? ack->sender.boot_id > swim->roster.self->member.boot_id
                      : older_by_ms > 0;
    if (yields) swim->twin = ack->address;
}

static void take_ack(struct swim *swim, const struct header *ack, bool trusted, uint64_t now_ms) {
    const struct swim_member *self = &swim->roster.self->member;
    if (ack->echo.boot_id != self->boot_id) return;
    seeds_note_answer(&swim->seeds, ack);
    if (ack->sender.node_id == self->node_id) {
        if (ack->sender.boot_id != self->boot_id) meet_twin(swim, ack, now_ms);
        return;
    }
    const struct entry *entry = entries_find(&swim->roster.listed, ack->sender.node_id);
    struct probe *probe = find_probe(swim, ack->sender.node_id);
    if (entry && probe && entry->member.boot_id == ack->sender.boot_id &&
        swim->created_ms + ack->echo.uptime_ms >= probe->started_ms)
        end_probe(swim, probe);
    if (!knows_this_node(swim, ack)) {
        struct envelope introduction = reply_to(ack, PACKET_NEWS);
        introduction.introduce = true;
        send_packet(swim, &introduction, now_ms);
    }
    if (trusted && !ack->via.port) compare_rosters(swim, ack, now_ms);
}

void swim_receive_packet(struct swim *swim, const void *data, size_t size, uint64_t now_ms) {
    if (size > SWIM_PACKET_BYTES || swim->twin.port) return;
    const struct swim_host *host = &swim->roster.host;
    struct wire_reader reader = wire_read(data, size);
    const struct entry *onward = entries_find(&swim->roster.listed, packet_open_relay(&reader));
    if (wire_left(&reader) < size) {
        if (onward)
            host->send_packet(host->context, &onward->member.address, reader.at,
                              wire_left(&reader));
        return;
    }
    struct header header;
    if (!packet_open(&reader, &header) || header.kind > PACKET_NEWS) return;
    bool trusted = hear_all(swim, &header, &reader, SOURCE_NEWS, now_ms);
    if (header.kind == PACKET_ACK)
        take_ack(swim, &header, trusted, now_ms);
    else if (header.kind != PACKET_NEWS)
        answer_ping(swim, &header, trusted, now_ms);
}

void swim_receive_message(struct swim *swim, const void *data, size_t size, uint64_t now_ms) {
    if (size > SWIM_MESSAGE_BYTES || swim->twin.port) return;
    struct wire_reader reader = wire_read(data, size);
    struct header header;
    if (!packet_open(&reader, &header) || header.kind < PACKET_EXCHANGE) return;
    if (hear_all(swim, &header, &reader, SOURCE_EXCHANGE, now_ms) && header.kind == PACKET_EXCHANGE)
        send_roster(swim, PACKET_EXCHANGE_REPLY, &header, now_ms);
}

/* The host's other events, and its questions */

static void note_stream(struct swim *swim, const struct address *to, bool refused,
                        uint64_t now_ms) {
    for (size_t i = 0; i < swim->roster.listed.count; i++) {
        struct entry *entry = swim->roster.listed.at[i];
        if (entry == swim->roster.self || !entry_is_live(entry) ||
            !address_equal(&entry->member.address, to))
            continue;
        if (refused && now_ms < entry->reset_until_ms)
            roster_judge(&swim->roster, entry, VERDICT_EXITED, now_ms);
        else
            start_probe(swim, entry, now_ms);
        entry->reset_until_ms = refused ? 0 : now_ms + RESET_MS;
    }
}

void swim_stream_reset(struct swim *swim, const struct address *to, uint64_t now_ms) {
    note_stream(swim, to, false, now_ms);
}

void swim_stream_refused(struct swim *swim, const struct address *to, uint64_t now_ms) {
    note_stream(swim, to, true, now_ms);
}

void swim_set_self(struct swim *swim, uint64_t cluster_id, const void *payload, size_t size,
                   uint64_t now_ms) {
    CHECK(size <= SWIM_PAYLOAD_BYTES);
    roster_set_self(&swim->roster, cluster_id, payload, size, now_ms);
}

void swim_set_address(struct swim *swim, const struct address *address) {
    CHECK(address->port);
    roster_set_address(&swim->roster, address);
}

void swim_set_seeds(struct swim *swim, const struct address *seeds, size_t count) {
    seeds_set(&swim->seeds, seeds, count);
}

size_t swim_seed_count(const struct swim *swim) {
    return swim->seeds.count;
}

struct swim_seed swim_seed_at(const struct swim *swim, size_t index) {
    CHECK(index < swim->seeds.count);
    return seed_describe(&swim->seeds.at[index], &swim->roster);
}

const struct address *swim_twin(const struct swim *swim) {
    return swim->twin.port ? &swim->twin : NULL;
}
