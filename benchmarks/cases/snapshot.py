"""Snapshots of a large profile beside restic, borg and git, and a crash in the middle of one.

Every sample has a new store, a warm page cache and no dirty pages. Creating a peer's repository is not timed.
`ctl` is set beside each peer, and the other interfaces beside the quicker of restic and borg.
"""

import itertools
import os
import time
import uuid
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import NamedTuple

from kit import tools
from kit.interfaces import INTERFACES, by_ctl
from kit.probe import await_answer
from kit.sites import MODULES, PROFILE, copy_packages, count_files, new_site, warm
from kit.supervisors import Dshd, DshdNotPreloading, supervising
from kit.table import compare
from kit.timing import command_seconds, each, interleave
from rig.deployment import finish

NEEDS = ("restic", "borg", "git", "pm2")  # pm2 for its files
PEERS = ("restic", "borg", "git")
HEAD_START_SECONDS = 0.3  # for `ctl` to start and the snapshot to get going


class Snapshots(NamedTuple):
    first: float
    one_changed: float


class Crash(NamedTuple):
    restart_when_idle: float
    restart: float
    rest_of_snapshot: float


class Contenders:
    def __init__(self, folder):
        self._folders = (folder / str(number) for number in itertools.count())
        self._packages = folder / "packages"
        copy_packages(self._packages)
        self.files = count_files(self._packages)

    def offline(self):
        with new_site(next(self._folders)) as site:
            return self._twice(site, partial(by_ctl, site, "snapshot"))

    def daemon(self, interface):
        with supervising(next(self._folders), Dshd) as (dshd,):
            return self._twice(dshd.site, partial(interface, dshd.site, "snapshot"))

    def restic(self):
        with new_site(next(self._folders)) as site:
            site.environment |= {"RESTIC_REPOSITORY": str(site.root / "repository"), "RESTIC_PASSWORD": "benchmark"}
            site.run(tools.find("restic"), "init", check=True)
            return self._run_twice(site, tools.find("restic"), "backup", site.home / PROFILE)

    def borg(self):
        with new_site(next(self._folders)) as site:
            site.environment |= {"BORG_REPO": str(site.root / "repository")}
            site.run(tools.find("borg"), "init", "--encryption", "none", check=True)
            return self._run_twice(site, tools.find("borg"), "create", "::{now:%s.%f}", site.home / PROFILE)

    def git(self):
        with new_site(next(self._folders)) as site:
            site.environment |= {"GIT_DIR": str(site.root / "repository"), "GIT_WORK_TREE": str(site.home / PROFILE)}
            site.run(tools.find("git"), "init", check=True)
            commit = "git add --all --force && git -c gc.auto=0 -c user.name=x -c user.email=x commit --quiet -m x"
            return self._run_twice(site, "sh", "-c", commit)

    def crash(self):
        """During a first snapshot, which is the longest. The packages are an edit, which would rule out preloading."""
        with supervising(next(self._folders), DshdNotPreloading) as (dshd,):
            time.sleep(HEAD_START_SECONDS)
            killed, spawned = dshd.kill_dsh()
            when_idle = spawned - killed
            await_answer(dshd.site.port)
            dshd.forget_crashes()
            with self._packages_in(dshd.site):
                snapshot = dshd.site.begin("snapshot")
                time.sleep(HEAD_START_SECONDS)
                assert snapshot.poll() is None, "the snapshot was over before the crash"
                killed, spawned = dshd.kill_dsh()
                code, answer = finish(snapshot)
                assert code == 0, answer
                return Crash(when_idle, spawned - killed, time.time() - killed)

    def _run_twice(self, site, *command):
        return self._twice(site, partial(command_seconds, site, *command))

    def _twice(self, site, take):
        with self._packages_in(site):
            first = take()
            site.write(f"{MODULES}/sdk-plugin/index.js", f"// {uuid.uuid4()}\n")
            os.sync()
            return Snapshots(first, take())

    @contextmanager
    def _packages_in(self, site):
        """They arrive after the boot, or dshd's snapshot of the boot would be the first."""
        os.sync()
        warm(self._packages)  # borg drops what it has read from the page cache, which would slow whoever comes next
        self._packages.rename(site.home / MODULES)
        yield
        (site.home / MODULES).rename(self._packages)


def measure(folder, rounds):
    contenders = Contenders(folder)
    ours = {name: partial(contenders.daemon, interface) for name, interface in INTERFACES.items()}
    ours["`ctl`, dshd not running"] = contenders.offline
    taken = interleave(rounds, **ours, **{name: getattr(contenders, name) for name in (*PEERS, "crash")})
    for field, what, bound in (("first", "First snapshot of", 1), ("one_changed", "Snapshot, one changed of", 0.2)):
        times = {name: each(taken[name], field) for name in (*ours, *PEERS)}
        quicker = min(("restic", "borg"), key=lambda peer: median(times[peer]))
        for name in ours:
            for peer in PEERS if name == "`ctl`" else [quicker]:
                title = f"{what} {contenders.files:,} files: {name}"
                yield compare(title, times[name], peer, times[peer], at_most=bound * (peer != "git"))
    when_idle, restart, rest = zip(*taken["crash"], strict=True)
    title = "kill -9 to a new process, during a first snapshot (`preload: off`)"
    yield compare(title, restart, "the rest of that snapshot", rest, under=1, unit="ms")
    yield compare(title, restart, "dshd with no snapshot", when_idle, at_most=1, unit="ms")
