/* Raft: libraft's raft_step, driven without I/O, with every guard that libraft 0.22 needs.
 *
 * Saving is asynchronous. An entry is acknowledged only once it is saved. After a new term, vote or
 * snapshot, all messages are deferred until that is saved. Heartbeats wait for nothing else.
 *
 * Callbacks must not call back in, except for the functions that take a const consensus. */
#pragma once

#include "ring/raft/consensus_log.h"

enum {
    CONSENSUS_BEAT_MS = 50,      /* how often to call consensus_beat */
    CONSENSUS_ELECTION_MS = 300, /* an election starts after one to two of these */
    CONSENSUS_MISSED_MS = 75,    /* or after this, if the host says that the leader is gone */
    CONSENSUS_LOG_ENTRIES = 32,  /* a snapshot is taken after this many entries, at the latest */
    CONSENSUS_TRAILING = 16,     /* entries kept before it, for followers that lag a little */
};

struct consensus_host {
    void (*send)(void *context, uint64_t to, const void *map, size_t size);

    /* The state machine. Commands and received states may hold anything. */
    void (*apply)(void *context, const void *command, size_t size);
    void (*put_state)(void *context, struct buffer *buffer);
    bool (*is_state)(const void *data, size_t size);
    void (*restore)(void *context, const void *state, size_t size); /* only after is_state */

    /* Whether this node may help to elect a candidate whose log ends there, itself included. */
    bool (*may_elect)(void *context, struct log_position last);

    /* Whether a server seems to have died. It only hastens elections, so it may be wrong. */
    bool (*is_gone)(void *context, uint64_t id);

    void *context;
};

struct consensus;

/* Takes over the log, whose snapshot (if any) must pass is_state, and replays what is known to
 * be committed. Sends nothing before the first save. */
struct consensus *consensus_create(uint64_t id, struct consensus_log log, uint32_t seed,
                                   const struct consensus_host *host, uint64_t now_ms);
void consensus_destroy(struct consensus *consensus);

void consensus_beat(struct consensus *consensus, uint64_t now_ms);

/* Returns whether it was a follower's answer, which shows that messages pass both ways. */
bool consensus_receive(struct consensus *consensus, uint64_t from, struct field message,
                       uint64_t now_ms);

/* Saving: write out the log, call the first, and call the second once that is durable. After a
 * failure just start again. */
const struct consensus_log *consensus_read_log(const struct consensus *consensus);
bool consensus_needs_save(const struct consensus *consensus);
bool consensus_needs_acknowledgement(
    const struct consensus *consensus); /* of a save under way too */
void consensus_begin_save(struct consensus *consensus, uint64_t now_ms);
void consensus_saved(struct consensus *consensus, uint64_t now_ms);

/* This node if it leads, or a leader heard from lately, or 0. */
uint64_t consensus_leader(const struct consensus *consensus, uint64_t now_ms);

/* Whether a leader has contradicted a committed entry, which only lost saves can bring about. */
bool consensus_has_diverged(const struct consensus *consensus);

/* By the newest entry, committed or not. */
struct voter_set consensus_voters(const struct consensus *consensus);
void consensus_servers(const struct consensus *consensus, struct server_set *servers);

/* Whether this node leads and has applied its whole log, which ends in its own term. Everything
 * below needs that. */
bool consensus_is_idle(const struct consensus *consensus);

/* How many entries a server lacks; UINT64_MAX if it has acknowledged none. */
uint64_t consensus_lag(const struct consensus *consensus, uint64_t id);

void consensus_submit(struct consensus *consensus, const struct buffer *command, uint64_t now_ms);

/* Changes one voter, never this node; or only adds, or only removes, any number of others. */
void consensus_change(struct consensus *consensus, const struct server_set *servers,
                      uint64_t now_ms);

/* To another voter, whose lag is 0. */
void consensus_transfer(struct consensus *consensus, uint64_t to, uint64_t now_ms);
