/* How many CPUs the process may keep busy. */
#pragma once

#include <stdint.h>

/* Those that it may run on, or its cgroups' limit if that is lower. libuv is not asked: some of its
 * releases ignore the limit, and others scale it by the cgroup's weight. */
uint32_t cpus_count_allowed(void);

/* The lowest limit of the process's cgroup and those above it, in whole CPUs rounded up; or
 * UINT32_MAX. `root` goes before /proc and /sys. */
uint32_t cpus_read_limit(const char *root);
