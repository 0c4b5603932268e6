/* libraft's messages and configurations, to and from our own encoding.
 *
 * libraft trusts what it is given, so decoding refuses all that no correct node would send. */
#pragma once

#include "ring/raft/consensus_log.h"

#include <raft.h>

enum { CODEC_MAX_ENTRIES = 32 }; /* in one message */

/* A message whose payloads are kept beside it, in our own types. */
struct raft_received {
    struct raft_message message;
    struct log_entry entries[CODEC_MAX_ENTRIES]; /* they point into the bytes that were decoded */
    struct log_snapshot snapshot;                /* the caller frees it, even after an error */
};

/* Entries and the snapshot come from the log. */
void codec_put_message(struct buffer *buffer, const struct raft_message *message,
                       const struct consensus_log *log);
bool codec_get_message(struct field field, struct raft_received *received);

/* From valid encoded servers. libraft consumes the result when it is passed in an event. */
struct raft_configuration codec_configuration(const void *servers, size_t size);

/* The entry as libraft wants it, in a block from raft_malloc. Only a change has real content. */
struct raft_entry codec_entry(const struct log_entry *entry);
