#include "membership/roster.h"

#include "base/hash.h"
#include "base/sorted.h"

#include <stdlib.h>

enum {
    BOOT_INCARNATION_BITS = 24,
    HEARSAY_WAIT_MS = 1500,  /* for a suspect's refutation or its prober's verdict to arrive */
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
    return ((const struct entries *)entries)->at[index]->member.node_id;
}

size_t entries_seek(const struct entries *entries, uint64_t node_id) {
    return sorted_seek(entries, entries->count, id_at, node_id);
}

struct entry *entries_find(const struct entries *entries, uint64_t node_id) {
    size_t index = entries_seek(entries, node_id);
    if (index == entries->count || entries->at[index]->member.node_id != node_id) return NULL;
    return entries->at[index];
}

static void entries_insert(struct entries *entries, struct entry *entry) {
    size_t index = entries_seek(entries, entry->member.node_id);
    memmove(entries->at + index + 1, entries->at + index,
            (entries->count++ - index) * sizeof(struct entry *));
    entries->at[index] = entry;
}

static void entries_remove(struct entries *entries, const struct entry *entry) {
    size_t index = entries_seek(entries, entry->member.node_id);
    memmove(entries->at + index, entries->at + index + 1,
            (--entries->count - index) * sizeof(struct entry *));
}

struct claim entry_claim(const struct entry *entry) {
    return (struct claim){entry->member.node_id, entry->member.boot_id, entry->incarnation,
                          entry->verdict};
}

struct rumour entry_rumour(const struct entry *entry) {
    const struct swim_member *member = &entry->member;
    return (struct rumour){entry_claim(entry), member->cluster_id, member->address, member->payload,
                           member->payload_size};
}

static struct swim_member member_of(const struct rumour *rumour, uint64_t since_ms) {
    struct swim_member member = {
        .node_id = rumour->claim.node_id,
        .boot_id = rumour->claim.boot_id,
        .cluster_id = rumour->cluster_id,
        .address = rumour->address,
        .state = (enum swim_state)MIN_OF((int)rumour->claim.verdict, (int)SWIM_DEAD),
        .since_ms = since_ms,
        .payload_size = (uint16_t)rumour->payload_size,
    };
    if (rumour->payload_size) memcpy(member.payload, rumour->payload, rumour->payload_size);
    return member;
}

static bool says_the_same(const struct swim_member *member, uint64_t cluster_id,
                          const void *payload, size_t size) {
    return member->cluster_id == cluster_id && member->payload_size == size &&
           (!size || memcmp(member->payload, payload, size) == 0);
}

/* Adds an entry to the live count and the digest, or takes it out. */
static void tally(struct roster *roster, const struct entry *entry, bool add) {
    if (!entry_is_live(entry)) return;
    uint64_t words[] = {htole64(entry->member.node_id), htole64(entry->member.boot_id)};
    roster->digest ^= (uint32_t)hash_bytes(words, sizeof words, entry->incarnation);
    roster->live_count = add ? roster->live_count + 1 : roster->live_count - 1;
}

static void drop_news(struct roster *roster, struct entry *entry) {
    if (entry->sends_left) TAILQ_REMOVE(&roster->news, entry, link);
    entry->sends_left = 0;
}

/* An epidemic reaches everyone in rounds that grow with the logarithm of their number. */
static void make_news(struct roster *roster, struct entry *entry) {
    drop_news(roster, entry);
    entry->sends_left = NEWS_FANOUT;
    for (size_t rest = roster->live_count; rest; rest /= 4) entry->sends_left += NEWS_FANOUT;
    TAILQ_INSERT_HEAD(&roster->news, entry, link);
}

static void report(const struct roster *roster, const struct swim_member *member,
                   const char *reason) {
    if (roster->host.changed) roster->host.changed(roster->host.context, member, reason);
}

static void report_stranger(const struct roster *roster, const struct swim_member *member) {
    if (roster->host.stranger) roster->host.stranger(roster->host.context, member);
}

static bool ids_mingle(const struct roster *roster, uint64_t cluster_id) {
    uint64_t own = roster->self->member.cluster_id;
    return !own || !cluster_id || own == cluster_id;
}

/* Tells the host of a stranger, which is never admitted. */
static bool admits(const struct roster *roster, const struct swim_member *member) {
    if (ids_mingle(roster, member->cluster_id)) return true;
    report_stranger(roster, member);
    return false;
}

static void list(struct roster *roster, struct entry *entry, uint64_t now_ms) {
    entry->listed = true;
    entry->member.since_ms = now_ms;
    entries_insert(&roster->listed, entry);
    tally(roster, entry, true);
}

static void unlist(struct roster *roster, struct entry *entry, const char *reason,
                   uint64_t now_ms) {
    tally(roster, entry, false);
    entry->listed = false;
    entry->member.since_ms = now_ms;
    entries_remove(&roster->listed, entry);
    struct swim_member gone = entry->member;
    gone.state = SWIM_GONE;
    report(roster, &gone, reason);
}

/* Lists or unlists an entry, as its cluster requires. Returns whether that changed. */
static bool review(struct roster *roster, struct entry *entry, uint64_t now_ms) {
    if (admits(roster, &entry->member) == entry->listed) return false;
    if (entry->listed) {
        unlist(roster, entry, "it is in another cluster", now_ms);
    } else {
        list(roster, entry, now_ms);
        report(roster, &entry->member, "it may join this cluster");
    }
    return true;
}

static void drop_entry(struct roster *roster, struct entry *entry, uint64_t now_ms) {
    if (entry->listed) unlist(roster, entry, "it has been down for long", now_ms);
    drop_news(roster, entry);
    entries_remove(&roster->all, entry);
    free(entry);
}

static bool make_room(struct roster *roster, uint64_t now_ms) {
    if (roster->all.count < SWIM_MAX_MEMBERS) return true;
    struct entry *oldest = NULL;
    for (size_t i = 0; i < roster->all.count; i++) {
        struct entry *entry = roster->all.at[i];
        if (!entry_is_live(entry) && (!oldest || entry->member.since_ms < oldest->member.since_ms))
            oldest = entry;
    }
    if (oldest) drop_entry(roster, oldest, now_ms);
    return oldest != NULL;
}

static struct entry *add_entry(struct roster *roster, const struct rumour *rumour,
                               uint64_t now_ms) {
    struct entry *entry = must_calloc(1, sizeof *entry);
    entry->member = member_of(rumour, now_ms);
    entry->incarnation = rumour->claim.incarnation;
    entry->verdict = rumour->claim.verdict;
    entry->check_ms = now_ms + HEARSAY_WAIT_MS;
    entries_insert(&roster->all, entry);
    list(roster, entry, now_ms);
    return entry;
}

void roster_init(struct roster *roster, const struct swim_config *config,
                 const struct swim_host *host, uint64_t now_ms) {
    *roster = (struct roster){
        .host = *host,
        .all.at = must_calloc(SWIM_MAX_MEMBERS, sizeof(struct entry *)),
        .listed.at = must_calloc(SWIM_MAX_MEMBERS, sizeof(struct entry *)),
    };
    TAILQ_INIT(&roster->news);
    struct rumour self = {
        .claim = {config->node_id, config->boot_id,
                  (uint64_t)config->boot_count << BOOT_INCARNATION_BITS, VERDICT_ALIVE},
        .address = config->address,
    };
    roster->self = add_entry(roster, &self, now_ms);
}

void roster_free(struct roster *roster) {
    for (size_t i = 0; i < roster->all.count; i++) free(roster->all.at[i]);
    free(roster->all.at);
    free(roster->listed.at);
}

static void outbid(struct roster *roster, uint64_t incarnation) {
    tally(roster, roster->self, false);
    roster->self->incarnation = MIN_OF(incarnation + 1, INCARNATION_MAX);
    tally(roster, roster->self, true);
    make_news(roster, roster->self);
}

void roster_set_self(struct roster *roster, uint64_t cluster_id, const void *payload, size_t size,
                     uint64_t now_ms) {
    struct entry *self = roster->self;
    if (says_the_same(&self->member, cluster_id, payload, size)) return;
    struct rumour rumour = {entry_claim(self), cluster_id, self->member.address, payload, size};
    self->member = member_of(&rumour, self->member.since_ms);
    outbid(roster, self->incarnation);
    for (size_t i = 0; i < roster->all.count; i++) review(roster, roster->all.at[i], now_ms);
}

void roster_set_address(struct roster *roster, const struct address *address) {
    if (address_equal(&roster->self->member.address, address)) return;
    roster->self->member.address = *address;
    outbid(roster, roster->self->incarnation);
}

bool roster_defend(struct roster *roster, const struct claim *claim) {
    struct claim own = entry_claim(roster->self);
    if (!claim_overrides(claim, &own)) return false;
    outbid(roster, claim->incarnation);
    return true;
}

/* Why the host should hear of this change, or NULL if it would see none. */
static const char *describe_change(const struct swim_member *old, const struct swim_member *new,
                                   enum verdict verdict) {
    if (old->boot_id != new->boot_id && verdict == VERDICT_ALIVE) return "it has restarted";
    if (old->boot_id != new->boot_id || old->state != new->state) return verdict_reasons[verdict];
    if (!says_the_same(old, new->cluster_id, new->payload, new->payload_size) ||
        !address_equal(&old->address, &new->address))
        return "it has news of itself";
    return NULL;
}

static void update(struct roster *roster, struct entry *entry, const struct rumour *rumour,
                   uint64_t now_ms) {
    struct swim_member member = member_of(rumour, now_ms);
    const char *reason = describe_change(&entry->member, &member, rumour->claim.verdict);
    if (member.boot_id != entry->member.boot_id)
        entry->reset_until_ms = 0;
    else if (member.state == entry->member.state)
        member.since_ms = entry->member.since_ms;
    tally(roster, entry, false);
    entry->member = member;
    entry->incarnation = rumour->claim.incarnation;
    entry->verdict = rumour->claim.verdict;
    entry->check_ms = now_ms + HEARSAY_WAIT_MS;
    tally(roster, entry, true);
    make_news(roster, entry);
    if (!review(roster, entry, now_ms) && entry->listed && reason)
        report(roster, &entry->member, reason);
}

/* The dead are not taken from others, or they would be passed round for ever. A joiner does not
 * repeat the roster that it was given, which everyone else has. */
static bool meet(struct roster *roster, const struct rumour *rumour, enum source source,
                 uint64_t now_ms) {
    struct swim_member member = member_of(rumour, now_ms);
    if (member.state == SWIM_DEAD || !admits(roster, &member) || !make_room(roster, now_ms))
        return false;
    struct entry *entry = add_entry(roster, rumour, now_ms);
    if (source == SOURCE_NEWS) make_news(roster, entry);
    report(roster, &entry->member, "it is new");
    return true;
}

/* Unlike the paper, a verdict of silence is not taken on one node's word: it may come from the far
 * side of a partition that has just healed. It counts only as fresh news about a member that has
 * had the time to refute the same suspicion, and has not. */
static bool is_credible(const struct entry *entry, const struct claim *claim, enum source source,
                        uint64_t now_ms) {
    if (claim->verdict != VERDICT_SILENT || !entry_is_live(entry)) return true;
    return source == SOURCE_NEWS && entry->verdict == VERDICT_SUSPECT &&
           entry->incarnation == claim->incarnation &&
           now_ms >= entry->member.since_ms + SECOND_OPINION_MS;
}

bool roster_hear(struct roster *roster, const struct rumour *rumour, enum source source,
                 uint64_t now_ms) {
    struct entry *entry = entries_find(&roster->all, rumour->claim.node_id);
    if (!entry) return meet(roster, rumour, source, now_ms);
    struct claim known = entry_claim(entry);
    if (!claim_overrides(&rumour->claim, &known)) return false;

    struct rumour taken = *rumour;
    bool credible = is_credible(entry, &rumour->claim, source, now_ms);
    if (!credible) taken.claim.verdict = VERDICT_SUSPECT;
    if (claim_overrides(&taken.claim, &known)) update(roster, entry, &taken, now_ms);
    if (!credible) entry->check_ms = now_ms;
    return taken.claim.incarnation != known.incarnation || taken.claim.boot_id != known.boot_id;
}

void roster_judge(struct roster *roster, struct entry *entry, enum verdict verdict,
                  uint64_t now_ms) {
    if (verdict <= entry->verdict) return;
    struct rumour rumour = entry_rumour(entry);
    rumour.claim.verdict = verdict;
    update(roster, entry, &rumour, now_ms);
}

bool roster_trusts(const struct roster *roster, const struct header *header) {
    if (ids_mingle(roster, header->cluster_id)) return true;
    const struct entry *entry = entries_find(&roster->all, header->sender.node_id);
    if (entry && entry->member.cluster_id == header->cluster_id)
        report_stranger(roster, &entry->member);
    return false;
}

void roster_forget(struct roster *roster, uint64_t now_ms) {
    for (size_t i = roster->all.count; i-- > 0 && roster->all.count > roster->live_count;) {
        struct entry *entry = roster->all.at[i];
        if (!entry_is_live(entry) && now_ms >= entry->member.since_ms + SWIM_FORGET_MS)
            drop_entry(roster, entry, now_ms);
    }
}

/* The freshest news goes first. After NEWS_FANOUT sends it waits its turn at the back. */
void roster_put_news(struct roster *roster, struct buffer *out, size_t most_bytes,
                     uint64_t now_ms) {
    struct entry *sent[SWIM_PACKET_BYTES / 8];
    size_t count = 0;
    for (struct entry *entry = TAILQ_FIRST(&roster->news), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->verdict == VERDICT_SILENT && now_ms > entry->member.since_ms + VERDICT_NEWS_MS) {
            drop_news(roster, entry);
            continue;
        }
        size_t size = buffer_size(out);
        struct rumour rumour = entry_rumour(entry);
        packet_put_rumour(out, &rumour);
        if (buffer_size(out) > most_bytes) {
            buffer_commit(out, buffer_data(out) + size);
            break;
        }
        CHECK(count < COUNT_OF(sent));
        sent[count++] = entry;
    }
    for (size_t i = 0; i < count; i++) {
        if (--sent[i]->sends_left % NEWS_FANOUT) continue;
        TAILQ_REMOVE(&roster->news, sent[i], link);
        if (sent[i]->sends_left) TAILQ_INSERT_TAIL(&roster->news, sent[i], link);
    }
}
