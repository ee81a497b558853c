"""How soon dsh answers again: after a planned restart, an evolve, a kill -9 and a deadlock, beside the peers.

Each supervisor is left until its dsh has settled, so that every failure is a first one; for that, dshd has
`stable_after: 2s`. For a deadlock, dshd is given
the two seconds that the tuned monit takes to be sure. Of the others, only the tuned supervisord notices one.
monit on its defaults takes up to two minutes, so it is killed once, while the others take their turns.
"""

import os
import random
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from kit.evolving import PLUGIN, evolve
from kit.interfaces import INTERFACES, by_ctl
from kit.probe import POLL_SECONDS, Outage, answers, await_answer
from kit.supervisors import (
    Dshd,
    Monit,
    Pm2,
    Runit,
    Supervisord,
    TunedMonit,
    TunedPm2,
    TunedRunit,
    TunedSupervisord,
    supervising,
)
from kit.table import compare
from kit.timing import interleave, named, random_phase
from rig import plugins
from rig.waiting import is_running, until

NEEDS = ("pm2", "runsv", "supervisord", "httpok", "monit")
SAMPLES_A_ROUND = 3
SETTLE_SECONDS = 1.0


class Settling(Dshd):
    SETTINGS = {"until_known_good": True}

    @property
    def pid(self):
        return self.site.poll("status")["main"]["pid"]


class Always(Settling):
    SETTINGS = {"until_known_good": True, "settings": "preload: always\n"}


class Impatient(Settling):
    SETTINGS = {"until_known_good": True, "settings": "health.frozen_after: 2s\n"}


def settled(supervisor):
    """Its dsh's pid."""
    is_ours = isinstance(supervisor, Settling)
    pid = supervisor.pid if is_ours else supervisor.newest.pid
    # monit makes no HTTP check within its start timeout, and dshd holds the next dsh once this one is stable.
    time.sleep(max(SETTLE_SECONDS, supervisor.answered + 6 - time.time()))
    random_phase()
    return pid


def noting_the_answer(supervisor):
    await_answer(supervisor.site.port)
    supervisor.answered = time.time()
    time.sleep(3.5 if isinstance(supervisor, Always) else SETTLE_SECONDS)  # so that it is quiet for the next contender
    return supervisor.answered


def restart(supervisor, interface=None):
    settled(supervisor)
    with Outage(supervisor.site.port) as outage:
        interface(supervisor.site, "restart") if interface else supervisor.restart()
        noting_the_answer(supervisor)
    assert outage.seconds
    return outage.seconds


def kill(supervisor):
    pid, began = settled(supervisor), time.time()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not is_running(pid), every=POLL_SECONDS)
    return noting_the_answer(supervisor) - began


def deadlock(supervisor):
    pid, cue = settled(supervisor), supervisor.site.root / "cue"
    cue.touch()
    until(lambda: not cue.exists(), every=0.002)
    began = time.time()
    until(lambda: not is_running(pid), every=POLL_SECONDS)
    assert not answers(supervisor.site.port)
    return noting_the_answer(supervisor) - began


def rollback(supervisor, snapshot):
    supervisor.site.write(PLUGIN, f"export function apply() {{}} // {uuid.uuid4()}\n")
    return restart(supervisor, lambda site, _: by_ctl(site, "rollback", id=snapshot))


def kill_and_wait_long(supervisor):
    time.sleep(random.uniform(0, supervisor.CYCLE_SECONDS))
    began = time.time()
    os.kill(pid := supervisor.newest.pid, signal.SIGKILL)
    until(lambda: not is_running(pid) and answers(supervisor.site.port), seconds=300, every=0.25)
    return time.time() - began


@contextmanager
def among(folder, *kinds):
    folder.mkdir()
    with supervising(folder, *kinds, prepare=prepare) as everyone:
        for each in everyone:
            each.answered = time.time()
        yield everyone


def planned(folder, count):
    with among(folder, Settling, Pm2, TunedPm2) as (ours, *peers):
        evolve(ours.site, by_ctl)
        taken = interleave(
            count,
            evolve=lambda: evolve(ours.site, by_ctl).unreachable,
            rollback=partial(rollback, ours, ours.site.json("snapshot")["id"]),
            **named("restart", partial(restart, ours), INTERFACES),
            **{peer.NAME: partial(restart, peer) for peer in peers},
        )
    default, tuned = ("`pm2 restart`", taken["pm2"]), ("`pm2 restart`, tuned", taken["pm2, tuned"])
    for name in INTERFACES:
        yield compare(f"Unreachable for a restart: {name}", taken[f"restart: {name}"], *default, at_most=0.5)
    yield compare("Unreachable for a restart: `ctl`", taken["restart: `ctl`"], *tuned)
    yield compare("Unreachable for an evolve", taken["evolve"], *default, at_most=0.5)
    yield compare("Unreachable for an evolve", taken["evolve"], *tuned)
    yield compare("Unreachable for a rollback", taken["rollback"], *default)


def killed(folder, count):
    kinds = Always, Settling, Monit, Pm2, TunedPm2, Runit, TunedRunit, Supervisord, TunedSupervisord, TunedMonit
    with among(folder, *kinds) as (always, ours, slow, *peers), ThreadPoolExecutor() as aside:
        slowly = aside.submit(kill_and_wait_long, slow)
        contenders = {"always": always, "default": ours} | {peer.NAME: peer for peer in peers}
        taken = interleave(count, **{name: partial(kill, each) for name, each in contenders.items()})
        taken[slow.NAME] = [slowly.result()]
    for peer in (*peers, slow):
        bound = 0.5 if type(peer) in (Pm2, Runit) else None
        yield compare(
            "kill -9 to answering, `preload: always`", taken["always"], peer.NAME, taken[peer.NAME], at_most=bound
        )
    for peer in (*peers, slow):
        bound = 1 if type(peer) in (Pm2, Runit) else None
        yield compare("kill -9 to answering", taken["default"], peer.NAME, taken[peer.NAME], at_most=bound)


def deadlocked(folder, count):
    with among(folder, Impatient, TunedMonit, TunedSupervisord) as (ours, *peers):
        taken = interleave(
            count, ours=partial(deadlock, ours), **{peer.NAME: partial(deadlock, peer) for peer in peers}
        )
    for peer, bound in zip(peers, (0.7, None), strict=True):
        title = "Deadlock to answering (`frozen_after: 2s`)"
        yield compare(title, taken["ours"], peer.NAME, taken[peer.NAME], at_most=bound)


def measure(folder, rounds):
    for part in (planned, killed, deadlocked):
        yield from part(folder / part.__name__, rounds * SAMPLES_A_ROUND)


def prepare(site):
    site.add_plugin("greeter")
    site.add_plugin("trap", plugins.on_cue(site.root / "cue", plugins.DEADLOCK))
