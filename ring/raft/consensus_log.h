/* All that Raft must remember: the term, the vote, a snapshot and the log after it.
 *
 * It lives in memory and is saved whole, which the log's smallness allows. A zeroed log is
 * uninitialized and valid. Any other starts from a snapshot. */
#pragma once

#include "ring/placement/voter_set.h"

enum {
    CONSENSUS_LOG_MAX_SERVERS = 2048,
    CONSENSUS_LOG_MAX_BYTES = 2 << 20 /* of an entry or a snapshot */
};

/* Terms and indexes stay below this, so that sums of them cannot overflow. */
#define CONSENSUS_LOG_MAX_NUMBER (UINT64_C(1) << 62)

/* Who follows the log. */
struct server_set {
    struct voter_set voters;
    uint32_t count;
    uint64_t ids[CONSENSUS_LOG_MAX_SERVERS]; /* rising; the voters are among them */
};

void servers_put(struct buffer *buffer, const struct server_set *servers);
bool servers_decode(const void *data, size_t size, struct server_set *servers);

enum entry_kind { ENTRY_COMMAND = 0, ENTRY_BARRIER = 1, ENTRY_SERVERS = 2 }; /* wire numbers */

/* Inside a log, `data` belongs to the log. */
struct log_entry {
    uint64_t term;
    enum entry_kind kind;
    const char *data;
    size_t size;
};

void log_entry_put(struct buffer *buffer, const struct log_entry *entry);

/* The result points into the document's bytes. A term outside the given range is an error. */
struct log_entry log_entry_get(struct field field, uint64_t least_term, uint64_t most_term);

struct log_snapshot {
    uint64_t index, term; /* of the last entry that it covers */
    uint64_t servers_index;
    struct buffer servers, state;
};

void log_snapshot_put(struct buffer *buffer, const struct log_snapshot *snapshot);
struct log_snapshot log_snapshot_get(struct field field); /* free it even after an error */
void log_snapshot_free(struct log_snapshot *snapshot);

struct consensus_log {
    uint64_t term, voted_for;
    uint64_t applied; /* entries up to here are known to be committed */
    struct log_snapshot snapshot;
    uint64_t offset; /* the index before the first entry; at most the snapshot's */
    struct log_entry *entries;
    uint32_t count;
};

/* A new cluster's log, with one voter. */
struct consensus_log consensus_log_found(uint64_t founder_id, const struct buffer *state);
void consensus_log_free(struct consensus_log *log);

static inline uint64_t consensus_log_last_index(const struct consensus_log *log) {
    return log->offset + log->count;
}

const struct log_entry *consensus_log_entry(const struct consensus_log *log,
                                            uint64_t index);                     /* or NULL */
uint64_t consensus_log_term_of(const struct consensus_log *log, uint64_t index); /* or 0 */

/* An entry's place. Raft calls a log more up to date if its last entry has the later one. */
struct log_position {
    uint64_t term, index;
};

static inline bool log_position_precedes(struct log_position a, struct log_position b) {
    return a.term != b.term ? a.term < b.term : a.index < b.index;
}

struct log_position consensus_log_last(const struct consensus_log *log);
struct log_position consensus_log_committed(const struct consensus_log *log);

/* Drops the entries from `index` on, and puts a copy of `entry` there. */
void consensus_log_write(struct consensus_log *log, uint64_t index, const struct log_entry *entry);

/* These take over the snapshot. The first keeps the entries after it and `trailing` before it. */
void consensus_log_compact(struct consensus_log *log, struct log_snapshot snapshot,
                           uint32_t trailing);
void consensus_log_install(struct consensus_log *log, struct log_snapshot snapshot);

void consensus_log_put(struct buffer *buffer, const struct consensus_log *log);
struct consensus_log consensus_log_get(struct field field); /* free it even after an error */
