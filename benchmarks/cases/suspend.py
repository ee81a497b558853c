"""SIGSTOP of dsh, to its next answer, beside a tuned monit.

dshd continues the process, and monit replaces it.
"""

import os
import signal
import time

import psutil
from kit.probe import await_answer
from kit.supervisors import Dshd, TunedMonit, supervising
from kit.table import compare
from kit.timing import interleave, random_phase
from rig.waiting import until

NEEDS = ("monit",)
MONIT_BLIND_SECONDS = 6  # it makes no HTTP check of a process that is younger than the start timeout


def suspend(supervisor):
    pid, started = supervisor.newest
    time.sleep(max(0.0, started + MONIT_BLIND_SECONDS - time.time()))
    random_phase()
    began = time.monotonic()
    os.kill(pid, signal.SIGSTOP)
    # An answer must not slip out before the signal lands. dshd may also have continued it already.
    until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED or time.monotonic() > began + 0.05, every=0.001)
    await_answer(supervisor.site.port)
    return time.monotonic() - began


def measure(folder, rounds):
    with supervising(folder, Dshd, TunedMonit) as (dshd, monit):
        taken = interleave(rounds, dshd=lambda: suspend(dshd), monit=lambda: suspend(monit))
    yield compare("SIGSTOP to answering", taken["dshd"], "monit, tuned", taken["monit"], at_most=0.35)
