/* The primary's part in an import; replication/core/import_request.h says what that promises.
 *
 * A key's note goes down the stream ahead of its record, so a copy that has a write has its note.
 * A copy forgets its notes whenever a stream opens, and is then sent the primary's. */
#pragma once

#include "replication/copies/copy_set.h"

static inline bool import_concerns(const struct vnode *vnode, const struct job *job) {
    return vnode->notes.stage != IMPORT_STAGE_NONE || (job->request.options & REQUEST_IMPORT);
}

/* Just before such a write runs. Returns true if it has set the job's result instead. */
bool import_decide(struct copy_set *copies, struct vnode *vnode, struct job *job);
