"""The rig must notice a server's fault, or every other test here could pass over one."""

import signal

import pytest

from rig import Rig, wait_for


@pytest.mark.parametrize(
    "line",
    [
        "==1==ERROR: AddressSanitizer: heap-use-after-free",
        "==1==ERROR: LeakSanitizer: detected memory leaks",
        "WARNING: ThreadSanitizer: data race (pid=1)",
        "store.c:1:2: runtime error: signed integer overflow",
    ],
)
def test_a_sanitizer_report_is_a_failure(line):
    with pytest.raises(AssertionError, match=line[:20]), Rig() as rig:
        rig.spawn("echo", line).wait()


def test_a_crash_is_a_failure_even_if_waited_for():
    with pytest.raises(AssertionError, match="died of SIGUSR1"), Rig() as rig:
        process = rig.spawn("sleep", 60)
        process.signal(signal.SIGUSR1)
        process.wait()


def test_an_exit_that_nobody_expected_is_a_failure():
    with pytest.raises(AssertionError, match="ended by itself"), Rig() as rig:
        process = rig.spawn("true")
        wait_for("it ends", lambda: not process.running)


def test_nothing_outlives_the_rig():
    with Rig() as rig:
        process = rig.spawn("sleep", 60)
        process.pause()
    assert not process.running
    assert not rig.dir.exists()
