"""From a crash on a broken home to a completed turn with a tool call, beside a bare boot.

Each sample has a new home with a last known good, and counts only if main still loads every good plugin.
"""

import itertools
import os
import signal
import time
from functools import partial
from typing import NamedTuple

from kit import faults
from kit.bare import BareDsh
from kit.probe import POLL_SECONDS, http_status
from kit.sites import SHORT_STABLE_AFTER, SOAK, new_site, start_dshd
from kit.table import compare
from kit.timing import each, interleave
from rig.waiting import until

NEEDS = ()
FAULTS = {
    "a syntax slip": (faults.syntax_slip, 5),
    "a named plugin": (faults.named_plugin, 5),
    f"a silent culprit among {faults.SUSPECTS} plugins": (faults.silent_culprit, 15),
}


class Recovery(NamedTuple):
    ready: float
    turn_done: float


def recover(folders, inflict):
    with new_site(next(folders)) as site:

        def is_ready():
            return http_status(site.port + 3, "/readyz") == 200

        start_dshd(site, until_known_good=True)
        pid = site.pid
        good_plugins = inflict(site)
        crashed = time.monotonic()
        os.kill(pid, signal.SIGKILL)
        until(lambda: not is_ready(), every=POLL_SECONDS)
        until(is_ready, seconds=240, every=5 * POLL_SECONDS)
        ready = time.monotonic()
        site.completes_a_turn()
        turn_done = time.monotonic()
        assert site.await_incident(seconds=10)["repairs"], "dsh came back without a repair"
        assert faults.loaded_by(site, site.pid) == set(good_plugins), "the repair cost a good plugin"
        return Recovery(ready - crashed - SOAK, turn_done - crashed - SOAK)


def measure(folder, rounds):
    folders = (folder / str(number) for number in itertools.count())
    with new_site(folder / "bare") as unsupervised:
        recoveries = {name: partial(recover, folders, inflict) for name, (inflict, _) in FAULTS.items()}
        taken = interleave(rounds, boot=BareDsh(unsupervised).boot, **recoveries)
    for name, (_, boots) in FAULTS.items():
        title = f"Crash to a completed turn, minus the {SOAK:g} s soak: {name} (`stable_after: {SHORT_STABLE_AFTER}`)"
        yield compare(title, each(taken[name], "turn_done"), "bare boot", taken["boot"], at_most=boots)
        yield compare("The same, to `/readyz`", each(taken[name], "ready"), "bare boot", taken["boot"])
