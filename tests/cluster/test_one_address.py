"""Real clients with default settings and one gateway's address, together through each fault.

Each program in clients/pages serves a page for each line "USER STAMP" of its input: it reads the
user's session, and then stores the stamp in it, or deletes it if the stamp is "none". It answers
"saw STAMP", with what the session held, or "failed WHY".
"""

import collections
import contextlib
import itertools
import math
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from programs import run
from rig import wait_for

PAGES = Path(__file__).parent / "clients/pages"
USERS = 30
LOGOUT_EVERY = 7  # pages


class Span(NamedTuple):
    began: float
    ended: float

    def overlaps(self, other):
        return self.began < other.ended and other.began < self.ended


class Failure(NamedTuple):
    why: str
    seconds: float
    suspects: list[Span]  # the pages whose write may have caused it


class Application(threading.Thread):
    """Views its users' pages in turn, and knows what each session may hold."""

    def __init__(self, name, command, timeout_seconds=math.inf, locks=False):
        super().__init__(name=name)
        self.timeout_seconds, self.locks = timeout_seconds, locks
        pipe = subprocess.PIPE
        self.program = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.users = list(range(USERS))
        self.acknowledged = collections.defaultdict(lambda: "none")
        self.doubtful = collections.defaultdict(set)  # a write that failed may happen yet
        self.last_page = {}
        self.pages, self.failures, self.wrong = 0, [], []
        self.done = threading.Event()

    def view(self, place, stamp):
        user, began = self.users[place], time.monotonic()
        print(user, stamp, file=self.program.stdin)
        outcome, detail = self.program.stdout.readline().strip().split(" ", 1)
        page = Span(began, time.monotonic())
        earlier, self.last_page[user] = self.last_page.get(user, page), page
        if outcome == "saw":
            if detail not in {self.acknowledged[user], *self.doubtful[user]}:
                self.wrong.append(f"user {user} had {self.acknowledged[user]} and saw {detail}")
            self.acknowledged[user] = stamp
            return
        # PHP does not report a failed unlock. The user's next page finds the session locked.
        suspects = [page, earlier] if self.locks else [page]
        self.failures.append(Failure(detail, page.ended - page.began, suspects))
        self.doubtful[user].add(stamp)
        if self.locks:  # the write in doubt may be the lock's
            self.users[place] += USERS

    def run(self):
        for page in itertools.count(1):
            if self.done.wait(0.005):
                return
            self.view(page % USERS, str(page) if page % LOGOUT_EVERY else "none")
            self.pages = page

    def close(self):
        self.done.set()
        self.join(30)
        self.program.kill()
        self.program.communicate()

    def unexcused(self, losses):
        """The failures but those that took the client's own timeout, and one for each loss."""
        left = [f for f in self.failures if f.seconds < self.timeout_seconds]
        for loss in losses:
            in_flight = [f for f in left if any(map(loss.overlaps, f.suspects))][:1]
            left = [f for f in left if f not in in_flight]
        return left


def applications(rig, address):
    go = {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0"}
    go["GOCACHE"] = str(rig.dir / "go")
    run("go", "build", "-o", rig.dir / "gomemcache", PAGES / "gomemcache.go", env=os.environ | go)
    php = ["php", PAGES / "sessions.php"]
    yield Application("Django", [sys.executable, PAGES / "django_sessions.py", address])
    yield Application("php-memcached", [*php, "memcached", address], locks=True)
    yield Application("php-memcache", [*php, "memcache", f"tcp://{address}"], 1, locks=True)
    yield Application("Dalli", ["ruby", PAGES / "dalli.rb", address], 1)
    yield Application("gomemcache", [rig.dir / "gomemcache", address], 0.1)


def visit_everyone(apps):
    goals = {app: app.pages + USERS + 1 for app in apps}

    def have_visited():
        assert all(app.is_alive() for app in apps)
        return all(app.pages >= goals[app] for app in apps)

    wait_for("every user's page", have_visited)


def test_nobody_is_logged_out_and_nothing_is_stale(rig, cluster):
    gateway = cluster.gateway().ready()
    losses = []
    with contextlib.ExitStack() as stack:
        apps = []
        for app in applications(rig, f"{gateway.host}:{gateway.port}"):
            app.start()
            apps.append(stack.enter_context(contextlib.closing(app)))
        visit_everyone(apps)

        killed, paused, _ = cluster
        for node, lose, bring_back in (
            (killed, killed.kill, killed.start),
            (paused, paused.pause, paused.resume),
        ):
            began = time.monotonic()
            lose()
            cluster.wait_until_out(node)
            losses.append(Span(began, time.monotonic()))
            visit_everyone(apps)
            bring_back()
            cluster.settle()
            visit_everyone(apps)

        for node in cluster:
            assert node.stop() == 0
            node.start()
            cluster.settle()
        visit_everyone(apps)

    for app in apps:
        print(app.name, app.pages, "pages;", app.failures)
    assert {app.name: app.wrong for app in apps if app.wrong} == {}
    assert {app.name: left for app in apps if (left := app.unexcused(losses))} == {}
