#include "node/system/cpus.h"

#include "base/check.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads the first `count` numbers in a cgroup's file. What is not a positive number gives 0. */
static void read_numbers(const char *folder, const char *name, long long *numbers, size_t count) {
    char path[2 * PATH_MAX];
    char line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) (void)fclose(file);
    char *at = line;
    for (size_t i = 0; i < count; i++) {
        long long number = strtoll(at, &at, 10);
        numbers[i] = MAX_OF(number, 0);
    }
}

/* A limit is a quota of CPU time in each period. */
static uint32_t read_own_limit(const char *folder, bool is_version_2) {
    long long times[2];
    if (is_version_2) {
        read_numbers(folder, "cpu.max", times, 2);
    } else {
        read_numbers(folder, "cpu.cfs_quota_us", &times[0], 1);
        read_numbers(folder, "cpu.cfs_period_us", &times[1], 1);
    }
    if (!times[0] || !times[1]) return UINT32_MAX;
    return (uint32_t)MIN_OF((times[0] - 1) / times[1] + 1, (long long)UINT32_MAX);
}

/* A container may be told the host's path, and have only its own cgroup mounted, at the top. */
static uint32_t read_lowest_limit(const char *root, const char *cgroup, bool is_version_2) {
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s", root, is_version_2 ? "" : "/cpu");
    size_t top = strlen(folder);
    (void)snprintf(folder + top, sizeof folder - top, "%s", cgroup);
    for (uint32_t lowest = UINT32_MAX;;) {
        uint32_t limit = read_own_limit(folder, is_version_2);
        lowest = MIN_OF(lowest, limit);
        char *slash = strrchr(folder + top, '/');
        if (!slash) return lowest;
        *slash = '\0';
    }
}

static bool has_cpu_controller(char *controllers) {
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0) return true;
    return false;
}

/* Each line is `number:controllers:path`. Version 2 names no controllers. */
uint32_t cpus_read_limit(const char *root) {
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) return UINT32_MAX;
    uint32_t lowest = UINT32_MAX;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path) continue;
        bool is_version_2 = !*controllers;
        if (!is_version_2 && !has_cpu_controller(controllers)) continue;
        uint32_t limit = read_lowest_limit(root, path, is_version_2);
        lowest = MIN_OF(lowest, limit);
    }
    (void)fclose(file);
    return lowest;
}

uint32_t cpus_count_allowed(void) {
    cpu_set_t set;
    long count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    uint32_t limit = cpus_read_limit("");
    return count < 1 ? 1 : MIN_OF((uint32_t)count, limit);
}
