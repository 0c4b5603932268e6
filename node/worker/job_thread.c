#include "node/worker/job_thread.h"

#include "base/check.h"

#include <sched.h>
#include <unistd.h>

enum { NICENESS = 5 }; /* a quarter of a CPU that a worker also wants all of */

/* The waking of a batch thread never preempts a worker. On Linux, nice() is for one thread. */
static void *serve_jobs(void *context) {
    struct job_thread *jobs = context;
    (void)pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    (void)!nice(NICENESS);
    for (uv_sem_wait(&jobs->has_job); !jobs->is_ending; uv_sem_wait(&jobs->has_job))
        jobs->run(jobs->context);
    return NULL;
}

void job_thread_run(struct job_thread *jobs, void (*run)(void *context), void *context) {
    if (!jobs->is_running) {
        CHECK(uv_sem_init(&jobs->has_job, 0) == 0);
        jobs->is_running = pthread_create(&jobs->thread, NULL, serve_jobs, jobs) == 0;
        if (!jobs->is_running) {
            uv_sem_destroy(&jobs->has_job);
            run(context);
            return;
        }
        pthread_setname_np(jobs->thread, "jobs");
    }
    jobs->run = run;
    jobs->context = context;
    uv_sem_post(&jobs->has_job);
}

void job_thread_stop(struct job_thread *jobs) {
    if (!jobs->is_running) return;
    jobs->is_ending = true;
    uv_sem_post(&jobs->has_job);
    pthread_join(jobs->thread, NULL);
    uv_sem_destroy(&jobs->has_job);
    *jobs = (struct job_thread){0};
}
