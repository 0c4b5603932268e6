#include "replication/copies/copy_set.h"

#include <stdlib.h>

/* Lists of missed keys may take this share of the store's size, on top of it. */
enum { MISSED_KEY_PARTS = 32 };

/* Likewise an import's notes, within bounds. */
enum { NOTES_PARTS = 16, NOTES_LEAST_BYTES = 16 << 20, NOTES_MOST_BYTES = 256 << 20 };

struct vnode *copies_create_vnodes(uint32_t count) {
    struct vnode *vnodes = must_calloc_aligned(count, sizeof *vnodes);
    for (uint32_t i = 0; i < count; i++) {
        vnodes[i].number = (uint16_t)i;
        vnodes[i].flush_ms = STORE_NEVER;
    }
    return vnodes;
}

void copies_destroy_vnodes(struct vnode *vnodes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        key_list_free(&vnodes[i].dirty_keys);
        missed_free(&vnodes[i].missed);
        free(vnodes[i].notes.slots);
    }
    free(vnodes);
}

void copies_init(struct copy_set *copies, struct link_set *links, struct vnode *vnodes) {
    struct worker_core *core = links->core;
    size_t limit_bytes = core->config->memory_bytes / MISSED_KEY_PARTS / core->owner_count;
    size_t notes_bytes = MAX_OF(core->config->memory_bytes / NOTES_PARTS, NOTES_LEAST_BYTES);
    *copies = (struct copy_set){.core = core,
                                .links = links,
                                .vnodes = vnodes,
                                .missed_budget.limit_bytes = limit_bytes,
                                .notes_budget.limit_bytes =
                                    MIN_OF(notes_bytes, NOTES_MOST_BYTES) / core->owner_count,
                                .reconcile_ms = UINT64_MAX};
}

struct vnode *copies_next(const struct copy_set *copies, const struct vnode *vnode) {
    const struct worker_core *core = copies->core;
    if (!copies->vnodes || core->index >= core->owner_count) return NULL;
    uint32_t number = vnode ? vnode->number + core->owner_count : core->index;
    return number < core->config->vnodes ? &copies->vnodes[number] : NULL;
}

bool copies_follow_in_sync_set(struct copy_set *copies, struct vnode *vnode,
                               const struct in_sync_set *set) {
    const struct ring *ring = copies->core->ring;
    struct missed_keys *missed = &vnode->missed;
    bool is_new =
        missed_follow_set(missed, &copies->missed_budget, set, ring->self, &vnode->dirty_keys);
    missed_follow_ring(missed, &copies->missed_budget, ring, vnode->number);
    vnode->is_logging = missed->is_logging;
    return is_new;
}

void copies_set_flush(struct copy_set *copies, struct vnode *vnode, struct flush_state flush) {
    const struct worker_core *core = copies->core;
    bool empties = flush.count != vnode->flush_count;
    vnode->flush_count = flush.count;
    vnode->flush_ms = flush.due_in_ms ? core->now_ms + flush.due_in_ms : STORE_NEVER;
    store_lock(core->store, vnode->number);
    if (empties) store_flush(core->store, vnode->number, core->now_ms, core->now_ms);
    store_flush(core->store, vnode->number, vnode->flush_ms, core->now_ms);
    store_unlock(core->store, vnode->number);
    if (empties) notes_lose(&vnode->notes, &copies->notes_budget);
    if (empties) missed_give_up(&vnode->missed, &copies->missed_budget);
}

void copies_wipe(struct copy_set *copies, struct vnode *vnode) {
    CHECK(!vnode->primary_term);
    vnode_leave_old_tokens(copies->core, vnode);
    copies_set_flush(copies, vnode, (struct flush_state){.count = vnode->flush_count + 1});
    key_list_free(&vnode->dirty_keys);
    notes_end(&vnode->notes, &copies->notes_budget);
    missed_forget(&vnode->missed, &copies->missed_budget);
    vnode->source = NULL;
    vnode->is_filling = false;
    vnode->is_untouched = true;
    vnode->kept_epoch = vnode->catch_up_term = 0;
}
