"""Running other programs to their end, and reading how they ended."""

import subprocess


def run(*command, **options):
    """Returns what it printed. It must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}:\n{done.stdout[-5000:]}\n{done.stderr[-5000:]}"
    return done.stdout


def refusal(done):
    """The one line that a program printed on its standard error. It must have failed."""
    assert done.returncode != 0
    assert done.stderr.count("\n") == 1, done.stderr
    [line] = done.stderr.splitlines()
    return line
