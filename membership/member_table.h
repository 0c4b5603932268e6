/* What one node believes of every other, how rumours change that, and which changes are news. */
#pragma once

#include "membership/packet.h"

#include <sys/queue.h>

struct member_entry {
    struct swim_member member;
    uint64_t incarnation;
    enum swim_verdict verdict;
    /* A member that went to another cluster stays as an unlisted entry, so that older rumours do
     * not bring it back. */
    bool listed;
    uint64_t check_ms;       /* while suspect: when to stop waiting for others and probe it */
    uint64_t reset_until_ms; /* a refusal before this follows a reset */
    uint32_t sends_left;     /* above 0 while it is in `news` */
    TAILQ_ENTRY(member_entry) link;
};

/* In order of node id. */
struct member_entries {
    struct member_entry **at;
    size_t count;
};

struct member_table {
    struct swim_host host;
    size_t attachment_bytes;
    struct member_entry *self;
    struct member_entries all, listed;
    size_t live_count; /* listed and not dead, this node included */
    uint32_t digest;   /* of the live: equal on nodes that agree about them */
    TAILQ_HEAD(, member_entry) news;
};

enum rumour_source {
    SOURCE_NEWS,     /* a packet: recent */
    SOURCE_EXCHANGE, /* another node's whole member table: of any age */
};

void member_table_init(struct member_table *table, const struct swim_config *config,
                       const struct swim_host *host, uint64_t now_ms);
void member_table_free(struct member_table *table);

/* The index of the first entry with at least this node id. */
size_t entries_seek(const struct member_entries *entries, uint64_t node_id);
struct member_entry *entries_find(const struct member_entries *entries, uint64_t node_id);

struct claim entry_claim(const struct member_entry *entry);
struct rumour entry_rumour(const struct member_entry *entry);

static inline bool entry_is_live(const struct member_entry *entry) {
    return entry->listed && entry->verdict <= VERDICT_SUSPECT;
}

void member_table_set_self(struct member_table *table, uint64_t cluster_uuid, const void *payload,
                           size_t size, uint64_t now_ms);
void member_table_set_address(struct member_table *table, const struct address *address);

/* Takes a claim about this node, and refutes it if it would win. Returns whether it did. */
bool member_table_defend(struct member_table *table, const struct claim *claim);

/* Takes a rumour about another node. Returns whether it brought a new incarnation or boot. */
bool member_table_hear(struct member_table *table, const struct rumour *rumour,
                       enum rumour_source source, uint64_t now_ms);

/* This node's own verdict. It is ignored unless it is graver than the present one. */
void member_table_judge(struct member_table *table, struct member_entry *entry,
                        enum swim_verdict verdict, uint64_t now_ms);

/* Whether to believe what the sender of this header says about others. The host is told of a known
 * node that is now a stranger. */
bool member_table_trusts(const struct member_table *table, const struct packet_header *header);

/* Drops the entries that have been dead or unlisted for SWIM_FORGET_MS. */
void member_table_forget(struct member_table *table, uint64_t now_ms);

/* Appends news for as long as `out` stays within `most_bytes`. */
void member_table_put_news(struct member_table *table, struct rumour_list *out, size_t most_bytes,
                           uint64_t now_ms);

/* How many nodes in a row get the same news. */
enum { NEWS_FANOUT = 3 };
