#include "replication/wave.h"

/* A wave's writes may overdraw a link's credit together, so they must not be too many. */
enum { MOST_VALUE_BYTES = 1 << 20 };

/* Requests of one kind may overlap. The kind of a conditional write is its op. */
enum { KIND_PLAIN = OP_COUNT, KIND_ALONE, NO_VNODE = UINT16_MAX };

/* A client's flush has no key. Its part for one vnode has an empty one. */
static uint8_t kind_of(const struct job *job) {
    enum { READ_OPTIONS = REQUEST_VALUE | REQUEST_CLAIM | REQUEST_NO_BUMP };
    const struct request *request = &job->request;
    switch (request->op) {
    case OP_GET:
        return request->options & ~(READ_OPTIONS | REQUEST_TOUCH) || job->needs_write ? KIND_ALONE
                                                                                      : KIND_PLAIN;
    case OP_SET:
    case OP_DELETE:
    case OP_APPEND:
    case OP_PREPEND:
        return request->options & ~READ_OPTIONS ? request->op : KIND_PLAIN;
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

/* A mark says that this wave has reads, or writes, in flight for keys with these hash bits. */
static uint32_t *mark_of(struct dataplane_worker *lane, const struct job *job) {
    return &lane->wave_marks[job->request.key.hash % WAVE_MARKS];
}

/* A write that returns a value may be put off for its size, and nothing may then overtake it. */
COLD static bool fetches_key_of(const struct wave *wave, const struct job *job) {
    for (const struct job *other = wave->first; other < job; other++)
        if (other->request.key.hash == job->request.key.hash && other->state == JOB_IN_FLIGHT &&
            job_fetches(other))
            return true;
    return false;
}

bool wave_admits(const struct wave *wave, struct dataplane_worker *lane, const struct job *job,
                 bool is_last_write) {
    if (job->request.op == OP_NONE) return true;
    if (wave->has_writes && ((job->request.op == OP_DELETE && wave->has_stores) ||
                             wave->value_bytes >= MOST_VALUE_BYTES))
        return false;
    if (wave->vnode != NO_VNODE && wave->vnode == shared_stream(job)) return true;
    if (wave->kind == KIND_ALONE || wave->kind != kind_of(job)) return false;
    if (wave->has_writes && is_last_write) return false;
    uint32_t mark = *mark_of(lane, job);
    if (LIKELY(mark - lane->wave > 1)) return true;
    if (mark != lane->wave + job_is_write(job)) return false;
    return !wave->has_fetches || !fetches_key_of(wave, job);
}

void wave_add(struct wave *wave, struct dataplane_worker *lane, const struct job *job,
              bool is_first) {
    uint16_t stream = shared_stream(job);
    uint8_t kind = kind_of(job);
    if (is_first) *wave = (struct wave){.first = job, .kind = kind, .vnode = stream};
    if (wave->vnode != stream) wave->vnode = NO_VNODE;
    if (wave->kind != kind) wave->kind = KIND_ALONE;
    *mark_of(lane, job) = lane->wave + job_is_write(job);
    if (!job_is_write(job)) return;
    wave->has_writes = true;
    wave->value_bytes += job->request.value_size;
    wave->has_stores |= job->request.op != OP_DELETE;
    wave->has_fetches |= job->request.op == OP_GET;
}
