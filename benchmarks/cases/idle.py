"""The daemon's own memory and CPU while dsh is idle, beside pm2's over the same time."""

import time

import psutil
from kit.sites import SHORT_STABLE_AFTER, start_dshd
from kit.supervisors import Dshd, Pm2, supervising
from kit.table import compare, row, spread
from kit.timing import cpu_seconds

NEEDS = ("pm2",)
SETTLE_SECONDS = 8  # dshd examines a new dsh again after 3 s and 8 s
# One window, whatever the rounds: the median of short ones would hide the evidence chain, which runs once a minute.
WINDOW_SECONDS = 60
MEMORY_SAMPLES = 6
MOST_OF_A_CORE = 0.003


class SettledDshd(Dshd):
    def start(self):
        start_dshd(self.site, until_known_good=True)


def measure(folder, _rounds):
    with supervising(folder, Pm2, SettledDshd) as (pm2, dshd):
        daemons = [psutil.Process(dshd.site.daemon.pid), psutil.Process(pm2.pid)]
        time.sleep(SETTLE_SECONDS)
        began, before, memory = time.monotonic(), {daemon: cpu_seconds(daemon) for daemon in daemons}, []
        for _ in range(MEMORY_SAMPLES):
            time.sleep(WINDOW_SECONDS / MEMORY_SAMPLES)
            memory.append([daemon.memory_info().rss for daemon in daemons])
        ours, theirs = ((cpu_seconds(daemon) - before[daemon]) / (time.monotonic() - began) for daemon in daemons)
    our_memory, their_memory = zip(*memory, strict=True)
    setting = f"`stable_after: {SHORT_STABLE_AFTER}`"
    yield compare(f"Idle resident memory ({setting})", our_memory, "pm2", their_memory, under=1, unit="MiB")
    yield row(
        f"Idle share of a core, over {WINDOW_SECONDS} s ({setting})",
        spread([ours], "%"),
        "pm2",
        spread([theirs], "%"),
        "-",
        f"under {MOST_OF_A_CORE:.1%}",
        "met" if ours < MOST_OF_A_CORE else "missed",
    )
