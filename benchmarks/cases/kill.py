"""kill -9 of dsh, to a new process, beside pm2 and runit.

Where the kernel gives an early sign of the exit, dshd's new process is one that loads its code and is then released.
"""

import time
from functools import partial

from kit.probe import await_answer
from kit.supervisors import Dshd, DshdNotPreloading, Pm2, Runit, supervising
from kit.table import compare
from kit.timing import interleave, random_phase

NEEDS = ("pm2", "runsv")
KILLS_A_ROUND = 3
SETTLE_SECONDS = 0.5  # with its boot, past the second of uptime below which runit and pm2 count a failed start


def restart(supervisor):
    time.sleep(SETTLE_SECONDS)
    random_phase()
    killed, spawned = supervisor.kill_dsh()
    await_answer(supervisor.site.port)
    supervisor.forget_crashes()
    return spawned - killed


def measure(folder, rounds):
    with supervising(folder, Dshd, DshdNotPreloading, Pm2, Runit) as everyone:
        contenders = zip(("dshd", "off", "pm2", "runit"), everyone, strict=True)
        taken = interleave(rounds * KILLS_A_ROUND, **{name: partial(restart, each) for name, each in contenders})
    for peer in ("pm2", "runit"):
        title = "kill -9 to a new process, which starts out held"
        yield compare(title, taken["dshd"], peer, taken[peer], at_most=1, unit="ms")
        yield compare("kill -9 to a new process, `preload: off`", taken["off"], peer, taken[peer], unit="ms")
