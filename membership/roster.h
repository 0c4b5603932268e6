/* What one node believes of every other, how rumours change that, and which changes are news. */
#pragma once

#include "membership/packet.h"

#include <sys/queue.h>

struct entry {
    struct swim_member member;
    uint64_t incarnation;
    enum verdict verdict;
    /* A member that went to another cluster stays as an unlisted entry, so that older rumours do
     * not bring it back. */
    bool listed;
    uint64_t check_ms;       /* while suspect: when to stop waiting for others and probe it */
    uint64_t reset_until_ms; /* a refusal before this follows a reset */
    uint32_t sends_left;     /* above 0 while it is in `news` */
    TAILQ_ENTRY(entry) link;
};

/* In order of node id. */
struct entries {
    struct entry **at;
    size_t count;
};

struct roster {
    struct swim_host host;
    struct entry *self;
    struct entries all, listed;
    size_t live_count; /* listed and not dead, this node included */
    uint32_t digest;   /* of the live: equal on nodes that agree about them */
    TAILQ_HEAD(, entry) news;
};

enum source {
    SOURCE_NEWS,     /* a packet: recent */
    SOURCE_EXCHANGE, /* another node's whole roster: of any age */
};

void roster_init(struct roster *roster, const struct swim_config *config,
                 const struct swim_host *host, uint64_t now_ms);
void roster_free(struct roster *roster);

/* The index of the first entry with at least this node id. */
size_t entries_seek(const struct entries *entries, uint64_t node_id);
struct entry *entries_find(const struct entries *entries, uint64_t node_id);

struct claim entry_claim(const struct entry *entry);
struct rumour entry_rumour(const struct entry *entry);

static inline bool entry_is_live(const struct entry *entry) {
    return entry->listed && entry->verdict <= VERDICT_SUSPECT;
}

void roster_set_self(struct roster *roster, uint64_t cluster_id, const void *payload, size_t size,
                     uint64_t now_ms);
void roster_set_address(struct roster *roster, const struct address *address);

/* Takes a claim about this node, and refutes it if it would win. Returns whether it did. */
bool roster_defend(struct roster *roster, const struct claim *claim);

/* Takes a rumour about another node. Returns whether it brought a new incarnation or boot. */
bool roster_hear(struct roster *roster, const struct rumour *rumour, enum source source,
                 uint64_t now_ms);

/* This node's own verdict. It is ignored unless it is graver than the present one. */
void roster_judge(struct roster *roster, struct entry *entry, enum verdict verdict,
                  uint64_t now_ms);

/* Whether to believe what the sender of this header says about others. The host is told of a known
 * node that is now a stranger. */
bool roster_trusts(const struct roster *roster, const struct header *header);

/* Drops the entries that have been dead or unlisted for SWIM_FORGET_MS. */
void roster_forget(struct roster *roster, uint64_t now_ms);

/* Appends news for as long as `out` stays within `most_bytes`. */
void roster_put_news(struct roster *roster, struct buffer *out, size_t most_bytes, uint64_t now_ms);

/* How many nodes in a row get the same news. */
enum { NEWS_FANOUT = 3 };
