#include "replication/dispatch/issue_group.h"

/* A group's writes may overdraw a link's credit together, so they must not be too many. */
enum { MOST_VALUE_BYTES = 1 << 20 };

/* Requests of one kind may overlap. The kind of a conditional write is its op. */
enum { KIND_PLAIN = OP_COUNT, KIND_ALONE, NO_VNODE = UINT16_MAX };

/* A client's flush has no key. Its part for one vnode has an empty one. */
static uint8_t kind_of(const struct job *job) {
    const struct request *request = &job->request;
    switch (request->op) {
    case OP_GET:
        return request->options & ~(PLAIN_READ_OPTIONS | REQUEST_TOUCH) || job->needs_write
                   ? KIND_ALONE
                   : KIND_PLAIN;
    case OP_SET:
    case OP_DELETE:
    case OP_APPEND:
    case OP_PREPEND:
        return request->options & ~PLAIN_READ_OPTIONS ? request->op : KIND_PLAIN;
    case OP_FLUSH:
        return request->key.data ? KIND_PLAIN : KIND_ALONE;
    case OP_INSPECT:
        return KIND_ALONE;
    default:
        return request->op;
    }
}

/* Writes to one vnode share a stream, which keeps their order on every copy. */
static uint16_t shared_stream(const struct job *job) {
    bool shares = job->request.op > OP_INSPECT && job->request.op != OP_FLUSH;
    return shares ? job->request.key.vnode : NO_VNODE;
}

/* A write that returns a value may be put off for its size, and nothing may then overtake it. */
COLD static bool fetches_key_of(const struct issue_group *group, const struct job *job) {
    for (const struct job *other = group->first; other < job; other++)
        if (other->request.key.hash == job->request.key.hash &&
            other->client.state == JOB_IN_FLIGHT && job_fetches(other))
            return true;
    return false;
}

bool issue_group_admits(const struct issue_group *group, const struct job *job,
                        bool is_last_write) {
    if (job->request.op == OP_NONE) return true;
    if (group->has_writes && ((job->request.op == OP_DELETE && group->has_stores) ||
                              group->value_bytes >= MOST_VALUE_BYTES))
        return false;
    if (group->vnode != NO_VNODE && group->vnode == shared_stream(job)) return true;
    if (group->kind == KIND_ALONE || group->kind != kind_of(job)) return false;
    if (group->has_writes && is_last_write) return false;
    uint32_t mark = *issue_marks_find(group->marks, &job->request.key);
    if (LIKELY(mark - group->number > 1)) return true;
    if (mark != group->number + job_is_write(job)) return false;
    return !group->has_fetches || !fetches_key_of(group, job);
}

void issue_group_add(struct issue_group *group, const struct job *job, bool is_first) {
    uint16_t stream = shared_stream(job);
    uint8_t kind = kind_of(job);
    if (is_first)
        *group = (struct issue_group){.marks = group->marks,
                                      .number = group->number,
                                      .first = job,
                                      .kind = kind,
                                      .vnode = stream};
    if (group->vnode != stream) group->vnode = NO_VNODE;
    if (group->kind != kind) group->kind = KIND_ALONE;
    *issue_marks_find(group->marks, &job->request.key) = group->number + job_is_write(job);
    if (!job_is_write(job)) return;
    group->has_writes = true;
    group->value_bytes += job->request.value_size;
    group->has_stores |= job->request.op != OP_DELETE;
    group->has_fetches |= job->request.op == OP_GET;
}
