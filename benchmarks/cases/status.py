"""dshd's status by each interface, beside `supervisorctl status`. The two commands are whole processes."""

from functools import partial

from kit import tools
from kit.interfaces import INTERFACES
from kit.supervisors import Dshd, Supervisord, supervising
from kit.table import compare
from kit.timing import command_seconds, interleave
from rig.waiting import until

NEEDS = ("supervisord", "supervisorctl")
CALLS_A_ROUND = 7


def measure(folder, rounds):
    with supervising(folder, Dshd, Supervisord) as (dshd, peer):
        supervisorctl = (tools.find("supervisorctl"), "-c", peer.config, "status")
        until(lambda: "RUNNING" in peer.site.run(*supervisorctl).stdout)
        taken = interleave(
            rounds * CALLS_A_ROUND,
            peer=partial(command_seconds, peer.site, *supervisorctl),
            **{name: partial(interface, dshd.site, "status") for name, interface in INTERFACES.items()},
        )
    for name in INTERFACES:
        yield compare(f"Status: {name}", taken[name], "`supervisorctl status`", taken["peer"], at_most=0.5, unit="ms")
