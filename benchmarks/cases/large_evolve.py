"""A one-file change to a large profile by each interface, beside `cp -a` and a bare dsh.

Staging is the time from the line "staging a copy of the home" to the line "static check": clearing what the last
trial left, and bringing the kept copy up to date. The scan of the live home comes before that, so another row counts
from the start of the command.
"""

import itertools
import os

from kit.bare import BareDsh
from kit.evolving import evolve, good_change_rows, stage
from kit.interfaces import INTERFACES
from kit.sites import MODULES, PROFILE, copy_packages, count_files, new_site, start_dshd
from kit.table import compare
from kit.timing import command_seconds, each, interleave

NEEDS = ("pm2",)  # for its files


def measure(folder, rounds):
    with new_site(folder / "bare") as unsupervised, new_site(folder / "dshd") as site:
        copy_packages(site.home / MODULES)
        command_seconds(site, "cp", "-al", site.home / MODULES, unsupervised.home / MODULES)
        site.add_plugin("greeter")
        size = f"{count_files(site.home / PROFILE):,} files"
        bare = BareDsh(unsupervised)
        start_dshd(site)
        copies = (folder / f"copy-{number}" for number in itertools.count())

        def copy():
            os.sync()  # nobody pays for another's writes
            return command_seconds(site, "cp", "-a", site.home / PROFILE, next(copies))

        def synced(sample, *arguments):
            return lambda: os.sync() or sample(site, *arguments)

        first, second = synced(stage)(), synced(stage)()
        contenders = {"copy": copy, "stage": synced(stage), "boot": bare.boot, "stop and start": bare.stop_and_start}
        contenders |= {f"good: {name}": synced(evolve, interface) for name, interface in INTERFACES.items()}
        taken = interleave(rounds, **contenders)
    copied, staged = ("`cp -a`", taken["copy"]), taken["stage"]
    yield compare(f"Staging a one-file change, {size}", each(staged, "alone"), *copied, at_most=0.25)
    yield compare("The same, from the start of the command", each(staged, "from_the_start"), *copied)
    yield compare("The first staging, which makes the copy", [first.alone], *copied)
    yield compare("The second, which reads it back", [second.alone], *copied)
    yield from good_change_rows(taken, f", {size}")
