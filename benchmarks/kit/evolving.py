"""Timing one evolve from outside."""

import subprocess
import time
import uuid
from typing import NamedTuple

from .interfaces import INTERFACES
from .probe import Outage
from .sites import NOTICE, SOAK
from .table import compare
from .timing import each

PLUGIN = "profiles/web/plugins/greeter.mjs"


class Evolve(NamedTuple):
    whole: float
    unreachable: float


class Staging(NamedTuple):
    alone: float
    from_the_start: float


def one_file_change(site):
    """A new version of the plugin `greeter`. It is code, so main must restart."""
    return site.change_set({PLUGIN: f"export function apply() {{}} // {uuid.uuid4()}\n"})


def evolve(site, interface):
    change = one_file_change(site)
    with Outage(site.port) as outage:
        whole = interface(site, "evolve", change_dir=change)
    assert outage.seconds, "the evolve did not restart main"
    return Evolve(whole, outage.seconds)


def good_change_rows(taken, size=""):
    """From samples named `boot`, `stop and start`, and `good: ` with each interface."""
    for name in INTERFACES:
        title, unreachable = f"Main unreachable per evolve{size}: {name}", each(taken[f"good: {name}"], "unreachable")
        yield compare(title, unreachable, "bare stop and start", taken["stop and start"], at_most=1.2)
    for name in INTERFACES:
        notice = NOTICE * (name == "tool")  # for the user, before an agent's change restarts main
        beyond = [whole - SOAK - notice for whole in each(taken[f"good: {name}"], "whole")]
        waits = f"{SOAK:g} s soak" + f" and {notice:g} s notice" * bool(notice)
        yield compare(f"A good change, minus the {waits}{size}: {name}", beyond, "bare boot", taken["boot"], at_most=4)


def stage(site):
    """By the progress lines of `dshd ctl check`, which no other interface shows."""
    change, began = one_file_change(site), time.monotonic()
    command = site.spawn(site.program, "ctl", "check", change, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    with command.stdout as output:
        lines = [(time.monotonic() - began, line.decode()) for line in output]
    assert command.wait() == 0, lines
    staging, staged = (next(at for at, line in lines if words in line) for words in ("staging", "static check"))
    return Staging(staged - staging, staged)
