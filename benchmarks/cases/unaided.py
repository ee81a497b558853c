"""The syntax slip and a crash under every supervisor at once, to see which of them gets dsh back at all."""

import os
import signal
import time

from kit import faults
from kit.probe import answers
from kit.supervisors import Dshd, Runit, TunedMonit, TunedPm2, TunedSupervisord, supervising
from kit.table import row
from rig.waiting import until

NEEDS = ("supervisord", "httpok", "pm2", "monit", "runsv")
GRACE_SECONDS = 3  # for the peers, after dshd is done


def measure(folder, _rounds):
    with supervising(folder, TunedSupervisord, TunedPm2, TunedMonit, Runit, Dshd) as (*peers, dshd):
        crashed = time.monotonic()
        for supervisor in (*peers, dshd):
            faults.syntax_slip(supervisor.site)
            os.kill(supervisor.newest.pid, signal.SIGKILL)
        until(lambda: dshd.site.status()["main"]["state"] == "recovering")
        dshd.site.await_main()
        time.sleep(GRACE_SECONDS)
        title = f"dsh answers {time.monotonic() - crashed:.0f} s after a syntax slip and a crash"
        ours, *theirs = ("yes" if answers(each.site.port) else "no" for each in (dshd, *peers))
    names = "; ".join(peer.NAME for peer in peers)
    yield row(title, f"{ours} n=1", names, "; ".join(theirs), "-", "-", "-")
