#include "membership/member_table.h"

#include "base/hash.h"
#include "base/sorted.h"

#include <stdlib.h>

enum {
    BOOT_INCARNATION_BITS = 24,
    HEARSAY_WAIT_MS = 1000,  /* for a suspect's refutation or its prober's verdict to arrive */
    SECOND_OPINION_MS = 600, /* a suspicion this old and unrefuted backs another node's verdict */
    VERDICT_NEWS_MS = 3000,  /* an older verdict of silence is not worth spreading */
};

static const char *const verdict_reasons[] = {
    [VERDICT_ALIVE] = "it answers",
    [VERDICT_SUSPECT] = "it is slow to answer",
    [VERDICT_SILENT] = "it has stopped answering",
    [VERDICT_EXITED] = "its port refuses connections",
};

static uint64_t id_at(const void *entries, size_t index) {
    return ((const struct member_entries *)entries)->at[index]->member.node_id;
}

size_t entries_seek(const struct member_entries *entries, uint64_t node_id) {
    return sorted_seek(entries, entries->count, id_at, node_id);
}

struct member_entry *entries_find(const struct member_entries *entries, uint64_t node_id) {
    size_t index = entries_seek(entries, node_id);
    if (index == entries->count || entries->at[index]->member.node_id != node_id) return NULL;
    return entries->at[index];
}

static void entries_insert(struct member_entries *entries, struct member_entry *entry) {
    size_t index = entries_seek(entries, entry->member.node_id);
    memmove(entries->at + index + 1, entries->at + index,
            (entries->count++ - index) * sizeof(struct member_entry *));
    entries->at[index] = entry;
}

static void entries_remove(struct member_entries *entries, const struct member_entry *entry) {
    size_t index = entries_seek(entries, entry->member.node_id);
    memmove(entries->at + index, entries->at + index + 1,
            (--entries->count - index) * sizeof(struct member_entry *));
}

struct claim entry_claim(const struct member_entry *entry) {
    return (struct claim){entry->member.node_id, entry->member.boot_id, entry->incarnation,
                          entry->verdict};
}

struct rumour entry_rumour(const struct member_entry *entry) {
    const struct swim_member *member = &entry->member;
    return (struct rumour){entry_claim(entry), member->cluster_uuid, member->address,
                           member->payload, member->payload_size};
}

static struct swim_member member_of(const struct rumour *rumour, uint64_t since_ms) {
    struct swim_member member = {
        .node_id = rumour->claim.node_id,
        .boot_id = rumour->claim.boot_id,
        .cluster_uuid = rumour->cluster_uuid,
        .address = rumour->address,
        .state = (enum swim_state)MIN_OF((int)rumour->claim.verdict, (int)SWIM_DEAD),
        .since_ms = since_ms,
        .payload_size = (uint16_t)rumour->payload_size,
    };
    if (rumour->payload_size) memcpy(member.payload, rumour->payload, rumour->payload_size);
    return member;
}

static void replace_member(struct member_entry *entry, struct swim_member member) {
    CHECK(member.node_id == entry->member.node_id);
    member.attachment = entry->member.attachment;
    member.has_moved = !address_equal(&member.address, &entry->member.address);
    entry->member = member;
}

static bool says_the_same(const struct swim_member *member, uint64_t cluster_uuid,
                          const void *payload, size_t size) {
    return member->cluster_uuid == cluster_uuid && member->payload_size == size &&
           (!size || memcmp(member->payload, payload, size) == 0);
}

/* Adds an entry to the live count and the digest, or takes it out. */
static void update_digest(struct member_table *table, const struct member_entry *entry, bool add) {
    if (!entry_is_live(entry)) return;
    uint64_t words[] = {htole64(entry->member.node_id), htole64(entry->member.boot_id)};
    table->digest ^= (uint32_t)hash_bytes(words, sizeof words, entry->incarnation);
    table->live_count = add ? table->live_count + 1 : table->live_count - 1;
}

static void drop_news(struct member_table *table, struct member_entry *entry) {
    if (entry->sends_left) TAILQ_REMOVE(&table->news, entry, link);
    entry->sends_left = 0;
}

/* An epidemic reaches everyone in rounds that grow with the logarithm of their number. */
static void make_news(struct member_table *table, struct member_entry *entry) {
    drop_news(table, entry);
    entry->sends_left = NEWS_FANOUT;
    for (size_t rest = table->live_count; rest; rest /= 4) entry->sends_left += NEWS_FANOUT;
    TAILQ_INSERT_HEAD(&table->news, entry, link);
}

static void report(const struct member_table *table, const struct swim_member *member,
                   const char *reason) {
    if (table->host.changed) table->host.changed(table->host.context, member, reason);
}

static void report_stranger(const struct member_table *table, const struct swim_member *member) {
    if (table->host.stranger) table->host.stranger(table->host.context, member);
}

static bool ids_mingle(const struct member_table *table, uint64_t cluster_uuid) {
    uint64_t own = table->self->member.cluster_uuid;
    return !own || !cluster_uuid || own == cluster_uuid;
}

/* Tells the host of a stranger, which is never admitted. */
static bool admits(const struct member_table *table, const struct swim_member *member) {
    if (ids_mingle(table, member->cluster_uuid)) return true;
    report_stranger(table, member);
    return false;
}

static void list(struct member_table *table, struct member_entry *entry, uint64_t now_ms) {
    entry->listed = true;
    entry->member.since_ms = now_ms;
    entries_insert(&table->listed, entry);
    update_digest(table, entry, true);
}

static void unlist(struct member_table *table, struct member_entry *entry, const char *reason,
                   uint64_t now_ms) {
    update_digest(table, entry, false);
    entry->listed = false;
    entry->member.since_ms = now_ms;
    entries_remove(&table->listed, entry);
    struct swim_member gone = entry->member;
    gone.state = SWIM_GONE;
    report(table, &gone, reason);
}

/* Lists or unlists an entry, as its cluster requires. Returns whether that changed. */
static bool review(struct member_table *table, struct member_entry *entry, uint64_t now_ms) {
    if (admits(table, &entry->member) == entry->listed) return false;
    if (entry->listed) {
        unlist(table, entry, "it is in another cluster", now_ms);
    } else {
        list(table, entry, now_ms);
        report(table, &entry->member, "it may join this cluster");
    }
    return true;
}

static void free_entry(struct member_entry *entry) {
    free(entry->member.attachment);
    free(entry);
}

static void drop_entry(struct member_table *table, struct member_entry *entry, uint64_t now_ms) {
    if (entry->listed) unlist(table, entry, "it has been down for long", now_ms);
    drop_news(table, entry);
    entries_remove(&table->all, entry);
    free_entry(entry);
}

static bool make_room(struct member_table *table, uint64_t now_ms) {
    if (table->all.count < SWIM_MAX_MEMBERS) return true;
    struct member_entry *oldest = NULL;
    for (size_t i = 0; i < table->all.count; i++) {
        struct member_entry *entry = table->all.at[i];
        if (!entry_is_live(entry) && (!oldest || entry->member.since_ms < oldest->member.since_ms))
            oldest = entry;
    }
    if (oldest) drop_entry(table, oldest, now_ms);
    return oldest != NULL;
}

static struct member_entry *add_entry(struct member_table *table, const struct rumour *rumour,
                                      uint64_t now_ms) {
    struct member_entry *entry = must_calloc(1, sizeof *entry);
    entry->member = member_of(rumour, now_ms);
    entry->member.attachment = must_calloc(1, MAX_OF(table->attachment_bytes, 1));
    entry->incarnation = rumour->claim.incarnation;
    entry->verdict = rumour->claim.verdict;
    entry->check_ms = now_ms + HEARSAY_WAIT_MS;
    entries_insert(&table->all, entry);
    list(table, entry, now_ms);
    return entry;
}

void member_table_init(struct member_table *table, const struct swim_config *config,
                       const struct swim_host *host, uint64_t now_ms) {
    *table = (struct member_table){
        .host = *host,
        .attachment_bytes = config->attachment_bytes,
        .all.at = must_calloc(SWIM_MAX_MEMBERS, sizeof(struct member_entry *)),
        .listed.at = must_calloc(SWIM_MAX_MEMBERS, sizeof(struct member_entry *)),
    };
    TAILQ_INIT(&table->news);
    struct rumour self = {
        .claim = {config->node_id, config->boot_id,
                  (uint64_t)config->boot_count << BOOT_INCARNATION_BITS, VERDICT_ALIVE},
        .address = config->address,
    };
    table->self = add_entry(table, &self, now_ms);
}

void member_table_free(struct member_table *table) {
    for (size_t i = 0; i < table->all.count; i++) free_entry(table->all.at[i]);
    free(table->all.at);
    free(table->listed.at);
}

static void outbid(struct member_table *table, uint64_t incarnation) {
    update_digest(table, table->self, false);
    table->self->incarnation = MIN_OF(incarnation + 1, INCARNATION_MAX);
    update_digest(table, table->self, true);
    make_news(table, table->self);
}

void member_table_set_self(struct member_table *table, uint64_t cluster_uuid, const void *payload,
                           size_t size, uint64_t now_ms) {
    struct member_entry *self = table->self;
    if (says_the_same(&self->member, cluster_uuid, payload, size)) return;
    struct rumour rumour = {entry_claim(self), cluster_uuid, self->member.address, payload, size};
    replace_member(self, member_of(&rumour, self->member.since_ms));
    outbid(table, self->incarnation);
    for (size_t i = 0; i < table->all.count; i++) review(table, table->all.at[i], now_ms);
}

void member_table_set_address(struct member_table *table, const struct address *address) {
    if (address_equal(&table->self->member.address, address)) return;
    table->self->member.address = *address;
    outbid(table, table->self->incarnation);
}

bool member_table_defend(struct member_table *table, const struct claim *claim) {
    struct claim own = entry_claim(table->self);
    if (!claim_overrides(claim, &own)) return false;
    outbid(table, claim->incarnation);
    return true;
}

/* Why the host should hear of this change, or NULL if it would see none. */
static const char *describe_change(const struct swim_member *old, const struct swim_member *new,
                                   enum swim_verdict verdict) {
    if (old->boot_id != new->boot_id && verdict == VERDICT_ALIVE) return "it has restarted";
    if (old->boot_id != new->boot_id || old->state != new->state) return verdict_reasons[verdict];
    if (!says_the_same(old, new->cluster_uuid, new->payload, new->payload_size) ||
        !address_equal(&old->address, &new->address))
        return "it has news of itself";
    return NULL;
}

static void update(struct member_table *table, struct member_entry *entry,
                   const struct rumour *rumour, uint64_t now_ms) {
    struct swim_member member = member_of(rumour, now_ms);
    const char *reason = describe_change(&entry->member, &member, rumour->claim.verdict);
    if (member.boot_id != entry->member.boot_id)
        entry->reset_until_ms = 0;
    else if (member.state == entry->member.state)
        member.since_ms = entry->member.since_ms;
    update_digest(table, entry, false);
    replace_member(entry, member);
    entry->incarnation = rumour->claim.incarnation;
    entry->verdict = rumour->claim.verdict;
    entry->check_ms = now_ms + HEARSAY_WAIT_MS;
    update_digest(table, entry, true);
    make_news(table, entry);
    if (!review(table, entry, now_ms) && entry->listed && reason)
        report(table, &entry->member, reason);
}

/* The dead are not taken from others, or they would be passed round for ever. A joiner does not
 * repeat the member table that it was given, which everyone else has. */
static bool meet(struct member_table *table, const struct rumour *rumour, enum rumour_source source,
                 uint64_t now_ms) {
    struct swim_member member = member_of(rumour, now_ms);
    if (member.state == SWIM_DEAD || !admits(table, &member) || !make_room(table, now_ms))
        return false;
    struct member_entry *entry = add_entry(table, rumour, now_ms);
    if (source == SOURCE_NEWS) make_news(table, entry);
    report(table, &entry->member, "it is new");
    return true;
}

/* Unlike the paper, a verdict of silence is not taken on one node's word: it may come from the far
 * side of a partition that has just healed. It counts only as fresh news about a member that has
 * had the time to refute the same suspicion, and has not. */
static bool is_credible(const struct member_entry *entry, const struct claim *claim,
                        enum rumour_source source, uint64_t now_ms) {
    if (claim->verdict != VERDICT_SILENT || !entry_is_live(entry)) return true;
    return source == SOURCE_NEWS && entry->verdict == VERDICT_SUSPECT &&
           entry->incarnation == claim->incarnation &&
           now_ms >= entry->member.since_ms + SECOND_OPINION_MS;
}

bool member_table_hear(struct member_table *table, const struct rumour *rumour,
                       enum rumour_source source, uint64_t now_ms) {
    struct member_entry *entry = entries_find(&table->all, rumour->claim.node_id);
    if (!entry) return meet(table, rumour, source, now_ms);
    struct claim known = entry_claim(entry);
    if (!claim_overrides(&rumour->claim, &known)) return false;

    struct rumour taken = *rumour;
    bool credible = is_credible(entry, &rumour->claim, source, now_ms);
    if (!credible) taken.claim.verdict = VERDICT_SUSPECT;
    if (claim_overrides(&taken.claim, &known)) update(table, entry, &taken, now_ms);
    if (!credible) entry->check_ms = now_ms;
    return taken.claim.incarnation != known.incarnation || taken.claim.boot_id != known.boot_id;
}

void member_table_judge(struct member_table *table, struct member_entry *entry,
                        enum swim_verdict verdict, uint64_t now_ms) {
    if (verdict <= entry->verdict) return;
    struct rumour rumour = entry_rumour(entry);
    rumour.claim.verdict = verdict;
    update(table, entry, &rumour, now_ms);
}

bool member_table_trusts(const struct member_table *table, const struct packet_header *header) {
    if (ids_mingle(table, header->cluster_uuid)) return true;
    const struct member_entry *entry = entries_find(&table->all, header->sender.node_id);
    if (entry && entry->member.cluster_uuid == header->cluster_uuid)
        report_stranger(table, &entry->member);
    return false;
}

void member_table_forget(struct member_table *table, uint64_t now_ms) {
    for (size_t i = table->all.count; i-- > 0 && table->all.count > table->live_count;) {
        struct member_entry *entry = table->all.at[i];
        if (!entry_is_live(entry) && now_ms >= entry->member.since_ms + SWIM_FORGET_MS)
            drop_entry(table, entry, now_ms);
    }
}

/* The freshest news goes first. After NEWS_FANOUT sends it waits its turn at the back. */
void member_table_put_news(struct member_table *table, struct rumour_list *out, size_t most_bytes,
                           uint64_t now_ms) {
    struct member_entry *sent[SWIM_PACKET_BYTES / 8];
    size_t count = 0;
    for (struct member_entry *entry = TAILQ_FIRST(&table->news), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->verdict == VERDICT_SILENT && now_ms > entry->member.since_ms + VERDICT_NEWS_MS) {
            drop_news(table, entry);
            continue;
        }
        struct rumour rumour = entry_rumour(entry);
        if (!rumour_list_add(out, &rumour, most_bytes)) break;
        CHECK(count < COUNT_OF(sent));
        sent[count++] = entry;
    }
    for (size_t i = 0; i < count; i++) {
        if (--sent[i]->sends_left % NEWS_FANOUT) continue;
        TAILQ_REMOVE(&table->news, sent[i], link);
        if (sent[i]->sends_left) TAILQ_INSERT_TAIL(&table->news, sent[i], link);
    }
}
