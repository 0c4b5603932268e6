#include "replication/copies/import_notes.h"

#include "base/hash.h"

#include <stdlib.h>

/* The largest table still fits one message. The seed differs from the one that places keys. */
enum { FIRST_SLOTS = 8, MOST_SLOTS = 4 << 20, FINGERPRINT_SEED = 0x6e6f7465 };

uint32_t notes_fingerprint(const struct key *key) {
    uint32_t hash = (uint32_t)hash_bytes(key->data, key->size, FINGERPRINT_SEED);
    return htole32(MAX_OF(hash, 1U));
}

/* The fingerprint's slot, or the free one where it belongs. */
static uint32_t *find_slot(const struct import_notes *notes, uint32_t fingerprint) {
    uint32_t mask = notes->capacity - 1;
    uint32_t at = fingerprint & mask;
    while (notes->slots[at] && notes->slots[at] != fingerprint) at = (at + 1) & mask;
    return &notes->slots[at];
}

bool notes_contain(const struct import_notes *notes, uint32_t fingerprint) {
    return notes->count && *find_slot(notes, fingerprint);
}

void notes_lose(struct import_notes *notes, struct notes_budget *budget) {
    budget->used_bytes -= notes->capacity * sizeof *notes->slots;
    free(notes->slots);
    *notes = (struct import_notes){.stage = notes->stage, .is_lost = true};
}

void notes_end(struct import_notes *notes, struct notes_budget *budget) {
    notes_lose(notes, budget);
    *notes = (struct import_notes){0};
}

static bool grow(struct import_notes *notes, struct notes_budget *budget) {
    struct import_notes old = *notes;
    uint32_t capacity = old.capacity ? 2 * old.capacity : FIRST_SLOTS;
    size_t added_bytes = (capacity - old.capacity) * sizeof *notes->slots;
    if (capacity > MOST_SLOTS || budget->used_bytes + added_bytes > budget->limit_bytes) {
        notes_lose(notes, budget);
        return false;
    }
    budget->used_bytes += added_bytes;
    notes->capacity = capacity;
    notes->slots = must_calloc(capacity, sizeof *notes->slots);
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.slots[i]) *find_slot(notes, old.slots[i]) = old.slots[i];
    free(old.slots);
    return true;
}

bool notes_add(struct import_notes *notes, struct notes_budget *budget, uint32_t fingerprint) {
    if (!notes_are_whole(notes) || notes_contain(notes, fingerprint)) return false;
    if (notes->count < notes->capacity / 4 * 3 || grow(notes, budget)) {
        *find_slot(notes, fingerprint) = fingerprint;
        notes->count++;
    }
    return true;
}

struct notes_update notes_describe(const struct import_notes *notes) {
    return (struct notes_update){
        .fingerprints = {.data = notes->slots ? (const char *)notes->slots : "",
                         .size = notes->capacity * (uint32_t)sizeof *notes->slots},
        .stage = notes->stage,
        .is_lost = notes->is_lost,
        .replaces = true};
}

/* A whole table comes in slot order, which would pile up in a smaller one. */
void notes_apply(struct import_notes *notes, struct notes_budget *budget,
                 const struct notes_update *update) {
    size_t count = update->fingerprints.size / sizeof(uint32_t);
    if (update->replaces) {
        notes_end(notes, budget);
        notes->stage = update->stage;
        notes->is_lost = update->is_lost;
        while (notes_are_whole(notes) && notes->capacity < count) grow(notes, budget);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t fingerprint = 0;
        memcpy(&fingerprint, update->fingerprints.data + i * sizeof fingerprint,
               sizeof fingerprint);
        if (fingerprint) notes_add(notes, budget, fingerprint);
    }
}
