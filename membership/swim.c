/* The protocol: probes, their answers, news and the full exchange.
 *
 * Where it departs from the paper (Das, Gupta and Motivala, 2002):
 * - A probe is a series of pings, and only the prober's own series leads to a verdict. It counts
 *   pings, not time, so a node that was paused blames nobody for it, and no timeout has to grow
 *   with the cluster.
 * - Every second probe goes to the next node id, so each node is probed within two periods however
 *   many there are.
 * - Every header says what its sender believes of the receiver, which can thus refute at once.
 * - Member tables are exchanged in full only while their digests differ. */
#include "membership/swim.h"

#include "base/random.h"
#include "membership/seeds.h"

#include <stdlib.h>

enum {
    PERIOD_MS = 200, /* between probes */
    PING_MS = 115,   /* between the pings of one probe */
    PINGS_TO_SUSPECT = 4,
    PINGS_TO_DIE = 10,
    RELAYS = 3, /* that pass on each ping after the first */
    MAX_PROBES = 32,
    NEWS_MS = 50,
    RESET_MS = 1000,              /* a refusal this soon after a reset is a verdict */
    EXCHANGE_MS = 1000,           /* member tables may differ this long, as news spreads */
    EXCHANGE_MS_PER_MEMBER = 20,  /* and longer with their size, which keeps the traffic level */
    TWIN_AGE_TOLERANCE_MS = 1000, /* twins closer in age are ranked by boot id */
};

_Static_assert(PINGS_TO_DIE *PING_MS == SWIM_PROBE_MS, "as swim.h promises");
_Static_assert((2 * PERIOD_MS) + SWIM_PROBE_MS == SWIM_DEATH_MS,
               "a probe comes within two periods");

struct probe {
    uint64_t node_id;
    uint64_t started_ms, next_ms;
    uint32_t pings;
};

struct swim {
    struct member_table table;
    struct seeds seeds;
    struct random random;
    struct buffer out;
    struct rumour_list rumours; /* for `out` */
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
    member_table_init(&swim->table, config, host, now_ms);
    swim->random.state = config->random_seed;
    swim->created_ms = now_ms;
    swim->probed_id = random_next(&swim->random);
    return swim;
}

void swim_destroy(struct swim *swim) {
    if (!swim) return;
    member_table_free(&swim->table);
    seeds_free(&swim->seeds);
    buffer_free(&swim->out);
    buffer_free(&swim->rumours.bytes);
    free(swim);
}

/* Sending */

struct outgoing_packet {
    enum packet_kind kind;
    uint64_t node_id; /* 0: whoever is there */
    struct address to, via;
    struct echo echo;
    bool introduce; /* with this node's own rumour, which always comes first */
    bool with_news;
};

static void put_entry(struct swim *swim, const struct member_entry *entry) {
    struct rumour rumour = entry_rumour(entry);
    CHECK(rumour_list_add(&swim->rumours, &rumour, SWIM_MESSAGE_BYTES - PACKET_HEADER_BYTES));
}

static void begin(struct swim *swim, const struct outgoing_packet *outgoing) {
    buffer_clear(&swim->rumours.bytes);
    swim->rumours.count = 0;
    if (outgoing->introduce) put_entry(swim, swim->table.self);
}

static void finish(struct swim *swim, const struct outgoing_packet *outgoing, uint64_t now_ms) {
    const struct member_entry *self = swim->table.self;
    const struct member_entry *receiver = entries_find(&swim->table.all, outgoing->node_id);
    struct packet_header header = {
        .kind = outgoing->kind,
        .sender = entry_claim(self),
        .receiver = receiver ? entry_claim(receiver) : (struct claim){0},
        .cluster_uuid = self->member.cluster_uuid,
        .uptime_ms = now_ms - swim->created_ms,
        .address = self->member.address,
        .via = outgoing->via,
        .digest = swim->table.digest,
        .echo = outgoing->echo,
    };
    buffer_clear(&swim->out);
    packet_put(&swim->out, &header, &swim->rumours, outgoing->via.port ? outgoing->node_id : 0);
}

static void send_packet(struct swim *swim, const struct outgoing_packet *outgoing,
                        uint64_t now_ms) {
    const struct swim_host *host = &swim->table.host;
    begin(swim, outgoing);
    if (outgoing->with_news)
        member_table_put_news(&swim->table, &swim->rumours, SWIM_PACKET_BYTES - PACKET_HEADER_BYTES,
                              now_ms);
    finish(swim, outgoing, now_ms);
    CHECK(buffer_size(&swim->out) <= SWIM_PACKET_BYTES);
    host->send_packet(host->context, outgoing->via.port ? &outgoing->via : &outgoing->to,
                      buffer_data(&swim->out), buffer_size(&swim->out));
}

static void send_hello(struct swim *swim, uint64_t node_id, const struct address *to,
                       uint64_t now_ms) {
    struct outgoing_packet hello = {PACKET_HELLO, node_id, *to, .echo.seed = *to,
                                    .introduce = true};
    send_packet(swim, &hello, now_ms);
}

static void send_table(struct swim *swim, enum packet_kind kind, const struct packet_header *peer,
                       uint64_t now_ms) {
    const struct member_table *table = &swim->table;
    struct outgoing_packet outgoing = {kind, peer->sender.node_id, .introduce = true};
    begin(swim, &outgoing);
    for (size_t i = 0; i < table->all.count; i++)
        if (table->all.at[i] != table->self) put_entry(swim, table->all.at[i]);
    finish(swim, &outgoing, now_ms);
    table->host.send_message(table->host.context, &peer->address, buffer_data(&swim->out),
                             buffer_size(&swim->out));
}

/* Probing */

static struct probe *find_probe(struct swim *swim, uint64_t node_id) {
    for (size_t i = 0; i < swim->probe_count; i++)
        if (swim->probes[i].node_id == node_id) return &swim->probes[i];
    return NULL;
}

static void start_probe(struct swim *swim, const struct member_entry *entry, uint64_t now_ms) {
    if (swim->probe_count == MAX_PROBES || find_probe(swim, entry->member.node_id)) return;
    swim->probes[swim->probe_count++] = (struct probe){entry->member.node_id, now_ms, now_ms, 0};
}

static void end_probe(struct swim *swim, struct probe *probe) {
    if (probe) *probe = swim->probes[--swim->probe_count];
}

/* Up to `most` other live members that have missed no ping, going round from a node id. */
static size_t pick_members(struct swim *swim, uint64_t from_id, const struct member_entry **picked,
                           size_t most) {
    const struct member_entries *listed = &swim->table.listed;
    size_t first = entries_seek(listed, from_id);
    size_t count = 0;
    for (size_t i = 0; i < listed->count && count < most; i++) {
        const struct member_entry *entry = listed->at[(first + i) % listed->count];
        const struct probe *probe = find_probe(swim, entry->member.node_id);
        if (entry != swim->table.self && entry_is_live(entry) && !(probe && probe->pings > 1))
            picked[count++] = entry;
    }
    return count;
}

static size_t pick_at_random(struct swim *swim, const struct member_entry **picked, size_t most) {
    const struct member_entries *listed = &swim->table.listed;
    const struct member_entry *first =
        listed->at[random_below(&swim->random, (uint32_t)listed->count)];
    return pick_members(swim, first->member.node_id, picked, most);
}

static void send_pings(struct swim *swim, const struct member_entry *entry, bool relayed,
                       uint64_t now_ms) {
    struct outgoing_packet ping = {PACKET_PING, entry->member.node_id, entry->member.address,
                                   .with_news = !relayed};
    send_packet(swim, &ping, now_ms);
    const struct member_entry *relays[RELAYS];
    size_t count = relayed ? pick_at_random(swim, relays, RELAYS) : 0;
    for (size_t i = 0; i < count; i++) {
        ping.via = relays[i]->member.address;
        send_packet(swim, &ping, now_ms);
    }
}

/* Returns whether the probe goes on. */
static bool advance_probe(struct swim *swim, struct probe *probe, uint64_t now_ms) {
    struct member_entry *entry = entries_find(&swim->table.listed, probe->node_id);
    if (!entry || !entry_is_live(entry)) return false;
    if (probe->pings == PINGS_TO_DIE) {
        member_table_judge(&swim->table, entry, VERDICT_SILENT, now_ms);
        return false;
    }
    if (probe->pings >= PINGS_TO_SUSPECT)
        member_table_judge(&swim->table, entry, VERDICT_SUSPECT, now_ms);
    probe->pings++;
    probe->next_ms = MAX_OF(probe->next_ms + PING_MS, now_ms + PING_MS / 2);
    send_pings(swim, entry, probe->pings > 1, now_ms);
    return true;
}

static void probe_next_member(struct swim *swim, uint64_t now_ms) {
    const struct member_entry *successor = NULL;
    if (!pick_members(swim, swim->table.self->member.node_id, &successor, 1)) return;
    const struct member_entry *target = successor;
    swim->successors_turn = !swim->successors_turn;
    if (!swim->successors_turn) {
        const struct member_entry *next[2] = {successor, successor};
        pick_members(swim, swim->probed_id + 1, next, COUNT_OF(next));
        target = next[0] == successor ? next[1] : next[0];
        swim->probed_id = target->member.node_id;
    }
    start_probe(swim, target, now_ms);
}

/* Takes over from a prober whose verdict, or whose suspect's refutation, has not arrived. */
static void probe_overdue_suspect(struct swim *swim, uint64_t now_ms) {
    const struct member_entries *listed = &swim->table.listed;
    size_t first = random_below(&swim->random, (uint32_t)listed->count);
    for (size_t i = 0; i < listed->count; i++) {
        const struct member_entry *entry = listed->at[(first + i) % listed->count];
        if (entry->verdict != VERDICT_SUSPECT || now_ms < entry->check_ms ||
            find_probe(swim, entry->member.node_id))
            continue;
        start_probe(swim, entry, now_ms);
        return;
    }
}

/* Each of the dead gets about one hello a period from all of the live together. */
static void greet_the_dead(struct swim *swim, uint64_t now_ms) {
    const struct member_table *table = &swim->table;
    size_t dead = table->all.count - table->live_count;
    size_t choice = random_below(&swim->random, (uint32_t)MAX_OF(dead, table->live_count));
    for (size_t i = 0; choice < dead && i < table->all.count; i++) {
        const struct member_entry *entry = table->all.at[i];
        if (!entry_is_live(entry) && choice-- == 0)
            send_hello(swim, entry->member.node_id, &entry->member.address, now_ms);
    }
}

static void run_period(struct swim *swim, uint64_t now_ms) {
    swim->next_period_ms = MAX_OF(swim->next_period_ms + PERIOD_MS, now_ms + PERIOD_MS / 2);
    member_table_forget(&swim->table, now_ms);
    probe_next_member(swim, now_ms);
    probe_overdue_suspect(swim, now_ms);
    greet_the_dead(swim, now_ms);
    struct address seeds[SEEDS_PER_ROUND];
    size_t count = seeds_pick(&swim->seeds, &swim->table, now_ms, seeds);
    for (size_t i = 0; i < count; i++) send_hello(swim, 0, &seeds[i], now_ms);
}

static bool has_news(const struct swim *swim) {
    return !TAILQ_EMPTY(&swim->table.news) && swim->table.live_count > 1;
}

static void spread_news(struct swim *swim, uint64_t now_ms) {
    swim->next_news_ms = now_ms + NEWS_MS;
    const struct member_entry *targets[NEWS_FANOUT];
    size_t count = pick_at_random(swim, targets, NEWS_FANOUT);
    for (size_t i = 0; i < count && has_news(swim); i++) {
        const struct swim_member *member = &targets[i]->member;
        struct outgoing_packet news = {PACKET_NEWS, member->node_id, member->address,
                                       .with_news = true};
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

static void hear(struct swim *swim, const struct rumour *rumour, enum rumour_source source,
                 uint64_t now_ms) {
    const struct swim_member *self = &swim->table.self->member;
    if (rumour->claim.node_id != self->node_id) {
        if (member_table_hear(&swim->table, rumour, source, now_ms))
            end_probe(swim, find_probe(swim, rumour->claim.node_id));
    } else if (member_table_defend(&swim->table, &rumour->claim) &&
               rumour->claim.boot_id != self->boot_id) {
        send_hello(swim, 0, &rumour->address, now_ms); /* an earlier boot will not answer */
    }
}

/* Returns whether the sender is trusted. Anybody is believed about itself. */
static bool hear_all(struct swim *swim, const struct gossip_packet *packet,
                     enum rumour_source source, uint64_t now_ms) {
    const struct packet_header *header = &packet->header;
    size_t next = 0;
    if (packet->rumour_count) {
        struct rumour first = packet_rumour(packet, 0);
        next = first.claim.node_id == header->sender.node_id;
        if (next) hear(swim, &first, SOURCE_NEWS, now_ms);
    }
    bool trusted = member_table_trusts(&swim->table, header);
    for (; trusted && next < packet->rumour_count; next++) {
        struct rumour rumour = packet_rumour(packet, next);
        hear(swim, &rumour, source, now_ms);
    }
    if (header->receiver.node_id == swim->table.self->member.node_id)
        member_table_defend(&swim->table, &header->receiver);
    return trusted;
}

static bool knows_this_node(const struct swim *swim, const struct packet_header *header) {
    struct claim own = entry_claim(swim->table.self);
    return header->receiver.node_id == own.node_id && !claim_overrides(&own, &header->receiver);
}

static struct outgoing_packet reply_to(const struct packet_header *header, enum packet_kind kind) {
    return (struct outgoing_packet){kind, header->sender.node_id, header->address,
                                    .via = header->via};
}

static void answer_ping(struct swim *swim, const struct packet_header *ping, bool trusted,
                        uint64_t now_ms) {
    struct outgoing_packet ack = reply_to(ping, PACKET_ACK);
    ack.echo = (struct echo){ping->sender.boot_id, ping->uptime_ms, ping->echo.seed};
    ack.introduce = !knows_this_node(swim, ping);
    ack.with_news = trusted;
    send_packet(swim, &ack, now_ms);
}

static void compare_tables(struct swim *swim, const struct packet_header *ack, uint64_t now_ms) {
    if (ack->digest == swim->table.digest) {
        swim->exchange_ms = 0;
        return;
    }
    bool just_met = ack->echo.seed.port && now_ms >= swim->next_greeting_ms;
    bool due = just_met || (swim->exchange_ms && now_ms >= swim->exchange_ms);
    uint64_t later_ms = now_ms + EXCHANGE_MS + EXCHANGE_MS_PER_MEMBER * swim->table.live_count;
    if (due || !swim->exchange_ms) swim->exchange_ms = later_ms;
    if (just_met) swim->next_greeting_ms = later_ms;
    if (due) send_table(swim, PACKET_EXCHANGE, ack, now_ms);
}

static void meet_twin(struct swim *swim, const struct packet_header *ack, uint64_t now_ms) {
    int64_t older_by_ms = (int64_t)ack->uptime_ms - (int64_t)(now_ms - swim->created_ms);
    bool yields = llabs(older_by_ms) < TWIN_AGE_TOLERANCE_MS
                      ? ack->sender.boot_id > swim->table.self->member.boot_id
                      : older_by_ms > 0;
    if (yields) swim->twin = ack->address;
}

static void take_ack(struct swim *swim, const struct packet_header *ack, bool trusted,
                     uint64_t now_ms) {
    const struct swim_member *self = &swim->table.self->member;
    if (ack->echo.boot_id != self->boot_id) return;
    seeds_note_answer(&swim->seeds, ack);
    if (ack->sender.node_id == self->node_id) {
        if (ack->sender.boot_id != self->boot_id) meet_twin(swim, ack, now_ms);
        return;
    }
    const struct member_entry *entry = entries_find(&swim->table.listed, ack->sender.node_id);
    struct probe *probe = find_probe(swim, ack->sender.node_id);
    if (entry && probe && entry->member.boot_id == ack->sender.boot_id &&
        swim->created_ms + ack->echo.uptime_ms >= probe->started_ms)
        end_probe(swim, probe);
    if (!knows_this_node(swim, ack)) {
        struct outgoing_packet introduction = reply_to(ack, PACKET_NEWS);
        introduction.introduce = true;
        send_packet(swim, &introduction, now_ms);
    }
    if (trusted && !ack->via.port) compare_tables(swim, ack, now_ms);
}

static void take_packet(struct swim *swim, const struct gossip_packet *packet, uint64_t now_ms) {
    const struct packet_header *header = &packet->header;
    if (header->kind == PACKET_RELAY) {
        const struct swim_host *host = &swim->table.host;
        const struct member_entry *onward = entries_find(&swim->table.listed, packet->relay_to);
        if (onward)
            host->send_packet(host->context, &onward->member.address, packet->relayed,
                              packet->relayed_size);
        return;
    }
    if (header->kind > PACKET_NEWS) return;
    bool trusted = hear_all(swim, packet, SOURCE_NEWS, now_ms);
    if (header->kind == PACKET_ACK)
        take_ack(swim, header, trusted, now_ms);
    else if (header->kind != PACKET_NEWS)
        answer_ping(swim, header, trusted, now_ms);
}

void swim_receive_packet(struct swim *swim, const void *data, size_t size, uint64_t now_ms) {
    if (size > SWIM_PACKET_BYTES || swim->twin.port) return;
    struct gossip_packet packet;
    if (packet_open(&packet, data, size)) take_packet(swim, &packet, now_ms);
    packet_close(&packet);
}

void swim_receive_message(struct swim *swim, const void *data, size_t size, uint64_t now_ms) {
    if (size > SWIM_MESSAGE_BYTES || swim->twin.port) return;
    struct gossip_packet packet;
    const struct packet_header *header = &packet.header;
    if (packet_open(&packet, data, size) &&
        (header->kind == PACKET_EXCHANGE || header->kind == PACKET_EXCHANGE_REPLY) &&
        hear_all(swim, &packet, SOURCE_EXCHANGE, now_ms) && header->kind == PACKET_EXCHANGE)
        send_table(swim, PACKET_EXCHANGE_REPLY, header, now_ms);
    packet_close(&packet);
}

/* The host's other events, and its questions */

static void note_stream(struct swim *swim, const struct address *to, bool refused,
                        uint64_t now_ms) {
    for (size_t i = 0; i < swim->table.listed.count; i++) {
        struct member_entry *entry = swim->table.listed.at[i];
        if (entry == swim->table.self || !entry_is_live(entry) ||
            !address_equal(&entry->member.address, to))
            continue;
        if (refused && now_ms < entry->reset_until_ms) {
            member_table_judge(&swim->table, entry, VERDICT_EXITED, now_ms);
            send_hello(swim, entry->member.node_id, to, now_ms); /* it may be behind a firewall */
        } else {
            start_probe(swim, entry, now_ms);
        }
        entry->reset_until_ms = refused ? 0 : now_ms + RESET_MS;
    }
}

void swim_stream_reset(struct swim *swim, const struct address *to, uint64_t now_ms) {
    note_stream(swim, to, false, now_ms);
}

void swim_stream_refused(struct swim *swim, const struct address *to, uint64_t now_ms) {
    note_stream(swim, to, true, now_ms);
}

void swim_probe(struct swim *swim, uint64_t node_id, uint64_t now_ms) {
    const struct member_entry *entry = entries_find(&swim->table.listed, node_id);
    if (entry && entry != swim->table.self) start_probe(swim, entry, now_ms);
}

void swim_set_self(struct swim *swim, uint64_t cluster_uuid, const void *payload, size_t size,
                   uint64_t now_ms) {
    CHECK(size <= SWIM_PAYLOAD_BYTES);
    member_table_set_self(&swim->table, cluster_uuid, payload, size, now_ms);
}

void swim_set_address(struct swim *swim, const struct address *address) {
    CHECK(address->port);
    member_table_set_address(&swim->table, address);
}

void swim_set_seeds(struct swim *swim, const struct address *seeds, size_t count) {
    seeds_set(&swim->seeds, seeds, count);
}

size_t swim_member_count(const struct swim *swim) {
    return swim->table.listed.count;
}

const struct swim_member *swim_member_at(const struct swim *swim, size_t index) {
    CHECK(index < swim->table.listed.count);
    return &swim->table.listed.at[index]->member;
}

const struct swim_member *swim_find_member(const struct swim *swim, uint64_t node_id) {
    const struct member_entry *entry = entries_find(&swim->table.listed, node_id);
    return entry ? &entry->member : NULL;
}

size_t swim_seed_count(const struct swim *swim) {
    return swim->seeds.count;
}

struct swim_seed swim_seed_at(const struct swim *swim, size_t index) {
    CHECK(index < swim->seeds.count);
    return seed_describe(&swim->seeds.at[index], &swim->table);
}

const struct address *swim_twin(const struct swim *swim) {
    return swim->twin.port ? &swim->twin : NULL;
}
