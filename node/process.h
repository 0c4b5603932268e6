/* The process as the system sees it: daemon, user, limits, pid file and signals.
 *
 * The main thread calls these, unless one says otherwise. */
#pragma once

#include "node/options/options.h"
#include "node/system/failure.h"

struct process {
    const struct options *options;
    struct logger logger;
    int parent_pipe; /* with -d, until the node is ready; else -1 */
    bool has_pid_file;
};

/* Before any thread starts. It blocks the signals that process_wait reports. With -d it forks: the
 * parent never returns, and exits with 0 once the child is ready, or with 1 if it fails. */
bool process_begin(struct process *process, struct failure *failure);

/* Raises the limits that the options need, and returns how many client connections the limit on
 * descriptors leaves room for, at most -c. */
uint32_t process_raise_limits(const struct process *process);

/* Becomes -u, if this is root. */
bool process_drop_root(const struct process *process, struct failure *failure);

/* The node serves: locks its memory, writes the pid file, and tells systemd and a daemon's parent.
 */
void process_announce_ready(struct process *process);
void process_end(struct process *process);

enum process_event {
    PROCESS_STOP,   /* SIGTERM, SIGINT or SIGUSR1 */
    PROCESS_RELOAD, /* SIGHUP */
    PROCESS_NUDGE,  /* process_nudge, or the end of the time */
};

/* After the first PROCESS_STOP, another SIGTERM or SIGINT exits at once with status 1. */
enum process_event process_wait(void);
enum process_event process_wait_for(uint32_t ms);

/* Any thread. */
void process_nudge(void);
