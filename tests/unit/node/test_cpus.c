#include "node/system/cpus.h"
#include "tests/unit/node/sandbox.h"

#include <stdio.h>
#include <sys/stat.h>

/* Makes the file's folders too. */
static void put(const char *name, const char *contents) {
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        char folder[128];
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        (void)mkdir(sandbox_path(folder).text, 0700);
    }
    sandbox_file(name, contents);
}

static uint32_t limit_under(const char *root) {
    return cpus_read_limit(sandbox_path(root).text);
}

TEST(the_lowest_limit_on_the_way_up_counts_and_the_weight_does_not) {
    put("two/proc/self/cgroup", "0::/pod/box\n");
    put("two/sys/fs/cgroup/pod/box/cpu.weight", "4\n");
    put("two/sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    assert_int_equal(limit_under("two"), UINT32_MAX);
    put("two/sys/fs/cgroup/pod/box/cpu.max", "400000 100000\n");
    assert_int_equal(limit_under("two"), 4);
    put("two/sys/fs/cgroup/pod/cpu.max", "125000 50000\n");
    assert_int_equal(limit_under("two"), 3);
    put("two/sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_int_equal(limit_under("two"), 1);
}

TEST(version_1_is_read_where_a_container_has_it_mounted) {
    put("one/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n0::/\n");
    put("one/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put("one/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(limit_under("one"), UINT32_MAX);
    put("one/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(limit_under("one"), 2);
}

TEST(what_cannot_be_read_is_no_limit) {
    assert_int_equal(limit_under("absent"), UINT32_MAX);
    put("odd/proc/self/cgroup", "\nx\n:\n0::\n");
    put("odd/sys/fs/cgroup/cpu.max", "100000 0");
    assert_int_equal(limit_under("odd"), UINT32_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_limit_on_the_way_up_counts_and_the_weight_does_not),
        cmocka_unit_test(version_1_is_read_where_a_container_has_it_mounted),
        cmocka_unit_test(what_cannot_be_read_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
