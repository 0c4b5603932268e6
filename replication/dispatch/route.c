#include "replication/dispatch/route.h"

#include "replication/dispatch/forward.h"
#include "replication/dispatch/tail_reply.h"

FLATTEN static void run_or_forward(struct primary *primary, struct job *job) {
    const struct link_set *links = primary->copies->links;
    struct worker_core *core = links->core;
    uint16_t vnode = job->request.key.vnode;
    if (core_is_named_primary(core, vnode)) {
        primary_submit(primary, job);
        return;
    }
    struct link *link = forward_pick_primary(links, vnode);
    if (UNLIKELY(!link || !hash_tag_equal(job->hash_tag, core->hash_tag))) {
        job_finish(core, job, JOB_RETRY);
        return;
    }
    job->client.may_tail_reply = tail_reply_is_possible(links, vnode);
    forward_write(link, job);
}

NOINLINE void route_write(struct primary *primary, struct job *job) {
    struct worker_core *core = primary->copies->core;
    uint32_t owner = core_owner_of(core, job->request.key.vnode);
    job->issued_ms = core->now_ms;
    if (owner == core->index)
        run_or_forward(primary, job);
    else
        job_lend(core, job, owner);
}

void route_posted_jobs(struct primary *primary) {
    struct worker_core *core = primary->copies->core;
    struct job_queue posted = jobs_take_posted(core);
    if (!posted.first) return;

    /* A job may be younger than this turn's clock reading, and the lease is judged after it. */
    uint32_t turn = core->prefetcher.added;
    for (const struct job *job = job_queue_first(&posted); job; job = job_next(job)) {
        if (job->returning) continue;
        if (job->issued_ms > core->now_ms) core_observe(core, job->issued_ms);
        core->served_ms = core->now_ms;
        if (!core_is_named_primary(core, job->request.key.vnode)) continue;
        prefetch_add(&core->prefetcher, core->store, &job->request.key);
        copies_prefetch(primary->copies, job->request.key.vnode, true);
    }
    core_begin_group(core);
    for (struct job *job; (job = job_queue_pop(&posted));) {
        if (job->returning) {
            CHECK(job->origin == core->index);
            job->done(job);
        } else {
            if (core_is_named_primary(core, job->request.key.vnode))
                core_reach(core, turn++, &job->request.key);
            run_or_forward(primary, job);
        }
    }
    core_end_group(core);
}
