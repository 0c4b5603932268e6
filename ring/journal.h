/* All that Raft must remember: the term, the vote, a snapshot and the log after it.
 *
 * It lives in memory and is saved whole, which the log's smallness allows. A zeroed journal is
 * blank and valid. Any other starts from a snapshot. */
#pragma once

#include "ring/voters.h"

enum { JOURNAL_MAX_SERVERS = 2048, JOURNAL_MAX_BYTES = 2 << 20 /* of an entry or a snapshot */ };

/* Terms and indexes stay below this, so that sums of them cannot overflow. */
#define JOURNAL_MAX_NUMBER (UINT64_C(1) << 62)

/* Who follows the log. */
struct servers {
    struct voters voters;
    uint32_t count;
    uint64_t ids[JOURNAL_MAX_SERVERS]; /* rising; the voters are among them */
};

void servers_put(struct buffer *buffer, const struct servers *servers);
bool servers_decode(const void *data, size_t size, struct servers *servers);

enum entry_kind { ENTRY_COMMAND, ENTRY_BARRIER, ENTRY_SERVERS };

/* Inside a journal, `data` belongs to the journal. */
struct log_entry {
    uint64_t term;
    enum entry_kind kind;
    const char *data;
    size_t size;
};

void log_entry_put(struct buffer *buffer, const struct log_entry *entry);

/* The result points into the reader's bytes. A term outside the given range is an error. */
struct log_entry log_entry_get(struct wire_reader *reader, uint64_t least_term, uint64_t most_term);

struct snapshot {
    uint64_t index, term; /* of the last entry that it covers */
    uint64_t servers_index;
    struct buffer servers, state;
};

void snapshot_put(struct buffer *buffer, const struct snapshot *snapshot);
struct snapshot snapshot_get(struct wire_reader *reader); /* free it even after an error */
void snapshot_free(struct snapshot *snapshot);

struct journal {
    uint64_t term, voted_for;
    uint64_t applied; /* entries up to here are known to be committed */
    struct snapshot snapshot;
    uint64_t offset; /* the index before the first entry; at most the snapshot's */
    struct log_entry *entries;
    uint32_t count;
};

/* A new cluster's journal, with one voter. */
struct journal journal_found(uint64_t founder_id, const struct buffer *state);
void journal_free(struct journal *journal);

static inline uint64_t journal_last_index(const struct journal *journal) {
    return journal->offset + journal->count;
}

const struct log_entry *journal_entry(const struct journal *journal, uint64_t index); /* or NULL */
uint64_t journal_term_of(const struct journal *journal, uint64_t index);              /* or 0 */

/* An entry's place. Raft calls a log more up to date if its last entry has the later one. */
struct log_position {
    uint64_t term, index;
};

static inline bool log_position_precedes(struct log_position a, struct log_position b) {
    return a.term != b.term ? a.term < b.term : a.index < b.index;
}

struct log_position journal_last(const struct journal *journal);
struct log_position journal_committed(const struct journal *journal);

/* Drops the entries from `index` on, and puts a copy of `entry` there. */
void journal_write(struct journal *journal, uint64_t index, const struct log_entry *entry);

/* These take over the snapshot. The first keeps the entries after it and `trailing` before it. */
void journal_compact(struct journal *journal, struct snapshot snapshot, uint32_t trailing);
void journal_install(struct journal *journal, struct snapshot snapshot);

void journal_put(struct buffer *buffer, const struct journal *journal);
struct journal journal_get(struct wire_reader *reader); /* free it even after an error */
