#include "replication/copies/import.h"

#include "replication/copies/stream.h"
#include "replication/core/import_request.h"

static void note_key(struct copy_set *copies, struct vnode *vnode, const struct key *key) {
    uint32_t fingerprint = notes_fingerprint(key);
    if (!notes_add(&vnode->notes, &copies->notes_budget, fingerprint)) return;
    struct notes_update one = {
        .fingerprints = {.data = (const char *)&fingerprint, .size = sizeof fingerprint}};
    stream_send_notes(vnode, vnode->notes.is_lost ? notes_describe(&vnode->notes) : one);
}

/* The flush state is sent only to be acknowledged, so that the step waits for every copy. */
static enum status take_step(struct copy_set *copies, struct vnode *vnode, uint32_t step) {
    struct import_notes *notes = &vnode->notes;
    if (step == IMPORT_START && notes->stage != IMPORT_STAGE_ANNOUNCED) {
        notes->stage = IMPORT_STAGE_STARTED;
        notes->is_lost = false;
    } else if (step == IMPORT_ANNOUNCE) {
        notes->is_lost = !notes_are_whole(notes);
        notes->stage = IMPORT_STAGE_ANNOUNCED;
    } else if (step == IMPORT_END) {
        notes_end(notes, &copies->notes_budget);
    } else {
        return notes->stage == IMPORT_STAGE_ANNOUNCED ? STATUS_EXISTS : STATUS_OK;
    }
    stream_send_notes(vnode, notes_describe(notes));
    stream_send_flush(vnode, ACK_ADVANCES);
    return STATUS_OK;
}

COLD bool import_decide(struct copy_set *copies, struct vnode *vnode, struct job *job) {
    const struct request *request = &job->request;
    enum status status = STATUS_MISS;
    if (!(request->options & REQUEST_IMPORT)) {
        if (request->op != OP_FLUSH) note_key(copies, vnode, &request->key);
        return false;
    }
    if (request->op == OP_FLUSH) {
        status = take_step(copies, vnode, request->flags);
    } else if (request->op == OP_ADD && notes_are_whole(&vnode->notes)) {
        if (!notes_contain(&vnode->notes, notes_fingerprint(&request->key))) return false;
        status = STATUS_EXISTS;
    }
    job->result = (struct result){.status = (uint8_t)status};
    return true;
}
