/* Runs the simulator from the command line. */
#include "tests/sim/scale.h"
#include "tests/sim/swarm.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SEED_LIMIT_S = 120 };

static const char usage[] =
    "Usage: simulate FIRST [LAST]        run these seeds; print a line for each that fails\n"
    "       simulate --first FIRST LAST  stop at the first that fails\n"
    "       simulate --trace SEED        print all that happens\n"
    "       simulate --scale NODES       measure failure detection and control traffic\n";

/* Shared with the child that runs the seeds, so that one which crashes is named and the rest run.
 */
struct progress {
    uint64_t seed, failures, event_count, duration_ms;
};

static bool parse_number(const char *text, uint64_t *number) {
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno && *number < UINT64_MAX;
}

static void run_seeds(struct progress *progress, uint64_t last, uint64_t most_failures) {
    for (; progress->seed <= last && progress->failures < most_failures; progress->seed++) {
        alarm(SEED_LIMIT_S);
        struct outcome outcome = swarm_run(progress->seed, NULL);
        progress->event_count += outcome.event_count;
        progress->duration_ms += outcome.duration_ns / MS(1);
        if (!outcome.failure[0]) continue;
        printf("seed %" PRIu64 ": %s\n", progress->seed, outcome.failure);
        progress->failures++;
    }
}

static int run_range(uint64_t first, uint64_t last, uint64_t most_failures) {
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(progress != MAP_FAILED);
    progress->seed = first;
    while (progress->seed <= last && progress->failures < most_failures) {
        pid_t child = fork();
        CHECK(child >= 0);
        if (!child) {
            run_seeds(progress, last, most_failures);
            exit(0);
        }
        int status = 0;
        CHECK(waitpid(child, &status, 0) == child);
        if (!status) break;
        bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        printf("seed %" PRIu64 ": %s\n", progress->seed++, hung ? "hung" : "crashed");
        progress->failures++;
    }
    printf("%" PRIu64 " seeds, %" PRIu64 " failed; %" PRIu64 " events in %" PRIu64
           " simulated seconds\n",
           progress->seed - first, progress->failures, progress->event_count,
           progress->duration_ms / 1000);
    return progress->failures > 0;
}

int main(int count, char **arguments) {
    static const struct option options[] = {
        {"first", 0, NULL, 'f'}, {"trace", 0, NULL, 't'}, {"scale", 0, NULL, 's'}, {0}};
    int mode = getopt_long(count, arguments, "+", options, NULL);
    int numbers = count - optind;
    uint64_t first = 0;
    uint64_t last = 0;
    if (mode == '?' || numbers < 1 || numbers > (mode == 't' || mode == 's' ? 1 : 2) ||
        !parse_number(arguments[optind], &first) || !parse_number(arguments[count - 1], &last) ||
        last < first || (mode == 's' && (first < SCALE_LEAST_NODES || first > RING_MAX_MEMBERS))) {
        (void)fputs(usage, stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (mode == 's') return scale_print((uint32_t)first);
    if (mode == 't') return swarm_run(first, stdout).failure[0] != 0;
    return run_range(first, last, mode == 'f' ? 1 : UINT64_MAX);
}
