/* A thread that runs one job at a time, and gives way to the workers. It starts with its first job.
 * A zeroed one is ready for use. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <uv.h>

struct job_thread {
    pthread_t thread;
    uv_sem_t has_job;
    void (*run)(void *context);
    void *context;
    bool is_running;
    atomic_bool is_ending;
};

/* The caller must have heard, from `run` itself, that the job before is over. If no thread can be
 * made, this one runs the job. */
void job_thread_run(struct job_thread *jobs, void (*run)(void *context), void *context);

/* Waits for a job that has begun. One that has not is never run. */
void job_thread_stop(struct job_thread *jobs);
