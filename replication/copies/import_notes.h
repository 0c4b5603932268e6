/* The keys of one vnode that clients have changed since an import began, as a set of 32-bit
 * fingerprints. A false match only leaves an old item out. A zeroed one belongs to no import. */
#pragma once

#include "replication/link/message.h"

/* Shared by one worker's vnodes. Notes that need more are lost. */
struct notes_budget {
    size_t used_bytes, limit_bytes;
};

struct import_notes {
    uint32_t *slots; /* an open-addressed table of little-endian fingerprints; 0 is free */
    uint32_t capacity, count;
    uint8_t stage; /* enum import_stage */
    bool is_lost;
};

/* The same on every node, little-endian, and never 0. */
uint32_t notes_fingerprint(const struct key *key);

static inline bool notes_are_whole(const struct import_notes *notes) {
    return notes->stage != IMPORT_STAGE_NONE && !notes->is_lost;
}

bool notes_contain(const struct import_notes *notes, uint32_t fingerprint);

/* Does nothing unless the notes are whole. Returns whether they changed, perhaps by being lost. */
bool notes_add(struct import_notes *notes, struct notes_budget *budget, uint32_t fingerprint);

void notes_lose(struct import_notes *notes, struct notes_budget *budget);
void notes_end(struct import_notes *notes, struct notes_budget *budget);

/* All of the notes, for another copy. It points into them. */
struct notes_update notes_describe(const struct import_notes *notes);
void notes_apply(struct import_notes *notes, struct notes_budget *budget,
                 const struct notes_update *update);
