#include "node/process.h"

#include "replication/dataplane.h"

#include "node/http/http.h"
#include "node/system/heap.h"
#include "node/system/logging.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    NUDGE_SIGNAL = SIGUSR2,
    OWN_DESCRIPTORS = 32,
    WORKER_DESCRIPTORS = 4,
    TIER_FILE_DESCRIPTORS = 2,
    PEER_DESCRIPTORS = RING_MAX_MEMBERS *
                       (DATAPLANE_MAX_WORKERS + 8), /* wanted, for the largest cluster's links */
};

static sigset_t awaited;

static bool fork_daemon(struct process *process, struct failure *failure) {
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) return failure_set(failure, "cannot become a daemon: %s", strerror(errno));
    close(ends[child ? 1 : 0]);
    char ready = 0;
    if (child) _exit(read(ends[0], &ready, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    process->parent_pipe = ends[1];
    setsid();
    return true;
}

/* A socket must never get a standard stream's number, or the log would be written to it. */
static void open_standard_streams(void) {
    int fd = 0;
    while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) continue;
    if (fd >= 0) close(fd);
}

bool process_begin(struct process *process, struct failure *failure) {
    process->parent_pipe = -1;
    open_standard_streams();
    if (process->options->daemonize && !fork_daemon(process, failure)) return false;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    static const int signals[] = {SIGTERM, SIGINT, SIGUSR1, SIGHUP, NUDGE_SIGNAL};
    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT_OF(signals); i++) sigaddset(&awaited, signals[i]);
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);

    heap_configure();
    return true;
}

/* Returns the limit now in force. */
static rlim_t raise_limit(int resource, rlim_t wanted) {
    struct rlimit limit;
    CHECK(getrlimit((__rlimit_resource_t)resource, &limit) == 0);
    if (limit.rlim_cur >= wanted) return limit.rlim_cur;
    struct rlimit raised = {wanted, MAX_OF(wanted, limit.rlim_max)};
    if (setrlimit((__rlimit_resource_t)resource, &raised) == 0) return wanted;
    raised = (struct rlimit){limit.rlim_max, limit.rlim_max};
    return setrlimit((__rlimit_resource_t)resource, &raised) == 0 ? raised.rlim_cur
                                                                  : limit.rlim_cur;
}

uint32_t process_raise_limits(const struct process *process) {
    const struct options *options = process->options;
    if (options->raise_core_limit) raise_limit(RLIMIT_CORE, RLIM_INFINITY);
    if (options->lock_memory) raise_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
    rlim_t own = OWN_DESCRIPTORS + (rlim_t)WORKER_DESCRIPTORS * options->threads;
    own += (rlim_t)TIER_FILE_DESCRIPTORS * options->disk.file_count;
    if (options->http_port) own += (rlim_t)HTTP_MAX_SOCKETS * options->listen.count;
    rlim_t peers = options_is_clustered(options) ? PEER_DESCRIPTORS : 0;
    rlim_t limit = raise_limit(RLIMIT_NOFILE, options->max_connections + own + peers);
    rlim_t reserved = own + MIN_OF(peers, limit / 8);
    if (limit >= options->max_connections + reserved) return options->max_connections;
    uint32_t room = limit > reserved ? (uint32_t)(limit - reserved) : 1;
    log_line(&process->logger, LOG_LEVEL_WARNING,
             "-c is lowered to %u, since only %ju descriptors are allowed (ulimit -n)", room,
             (uintmax_t)limit);
    return room;
}

/* A number is a user id, with or without an account. */
bool process_drop_root(const struct process *process, struct failure *failure) {
    const char *name = process->options->user;
    if (!name || (getuid() && geteuid())) return true;
    char *end = NULL;
    unsigned long number = strtoul(name, &end, 10);
    bool is_number = !*end && number < UINT32_MAX;
    const struct passwd *user = is_number ? getpwuid((uid_t)number) : getpwnam(name);
    if (!user && !is_number) return failure_set(failure, "-u: there is no user named '%s'", name);
    uid_t uid = user ? user->pw_uid : (uid_t)number;
    gid_t gid = user ? user->pw_gid : (gid_t)number;
    if (!uid) return true;

    /* The default data directory is the new user's. */
    unsetenv("XDG_STATE_HOME");
    if (user)
        setenv("HOME", user->pw_dir, true);
    else
        unsetenv("HOME");
    if ((user ? initgroups(user->pw_name, gid) : setgroups(0, NULL)) || setgid(gid) || setuid(uid))
        return failure_set(failure, "cannot become user '%s': %s", name, strerror(errno));
    return true;
}

/* memcached carries on without its pid file, and service files count on that. */
static void write_pid_file(struct process *process) {
    const char *path = process->options->pid_file;
    FILE *file = fopen(path, "we");
    process->has_pid_file = file != NULL;
    if (file) (void)fprintf(file, "%ld\n", (long)getpid());
    if (!file || fclose(file))
        log_line(&process->logger, LOG_LEVEL_WARNING, "cannot write the pid file %s: %s", path,
                 strerror(errno));
}

static void leave_terminal(struct process *process) {
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    if (!process->options->verbosity) {
        logging_use_syslog();
        dup2(null, STDOUT_FILENO);
        dup2(null, STDERR_FILENO);
    }
    close(null);
    if (write(process->parent_pipe, "", 1) != 1)
        log_line(&process->logger, LOG_LEVEL_DEBUG, "the daemon's parent has gone");
    close(process->parent_pipe);
    process->parent_pipe = -1;
}

/* sd_notify(3)'s datagram. It gives the process id because -d has changed that. */
static void notify_supervisor(const struct process *process) {
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    size_t path_bytes = path ? strlen(path) : 0;
    if (!path_bytes || path_bytes > sizeof to.sun_path) return;
    memcpy(to.sun_path, path, path_bytes);
    if (path[0] == '@') to.sun_path[0] = '\0'; /* an abstract address */
    char text[64];
    int text_bytes = snprintf(text, sizeof text, "MAINPID=%ld\nREADY=1\n", (long)getpid());
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, text, (size_t)text_bytes, 0, (struct sockaddr *)&to,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path_bytes)) < 0)
        log_line(&process->logger, LOG_LEVEL_WARNING, "cannot write to $NOTIFY_SOCKET: %s",
                 strerror(errno));
    if (fd >= 0) close(fd);
}

void process_announce_ready(struct process *process) {
    if (process->options->lock_memory && mlockall(MCL_CURRENT | MCL_ONFAULT))
        log_line(&process->logger, LOG_LEVEL_WARNING, "-k: cannot lock memory (ulimit -l): %s",
                 strerror(errno));
    if (process->options->pid_file) write_pid_file(process);
    notify_supervisor(process);
    if (process->parent_pipe >= 0) leave_terminal(process);
}

void process_end(struct process *process) {
    if (process->has_pid_file) unlink(process->options->pid_file);
}

static void exit_at_once(int number) {
    (void)number;
    _exit(EXIT_FAILURE);
}

static void make_fatal(int number) {
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigdelset(&awaited, number);
    (void)signal(number, exit_at_once);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
}

static enum process_event take_signal(int number) {
    if (number < 0 || number == NUDGE_SIGNAL) return PROCESS_NUDGE;
    if (number == SIGHUP) return PROCESS_RELOAD;
    make_fatal(SIGTERM);
    make_fatal(SIGINT);
    return PROCESS_STOP;
}

enum process_event process_wait(void) {
    return take_signal(sigwaitinfo(&awaited, NULL));
}

enum process_event process_wait_for(uint32_t ms) {
    struct timespec time = {ms / 1000, (long)(ms % 1000) * 1000000};
    return take_signal(sigtimedwait(&awaited, NULL, &time));
}

void process_nudge(void) {
    kill(getpid(), NUDGE_SIGNAL);
}
