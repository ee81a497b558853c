"""`testbed sync` of a large profile with 1, 100 and 10,000 files changed, beside `cp -a`. The twin is down."""

import itertools
import os
import uuid
from functools import partial

from kit.interfaces import INTERFACES, by_ctl
from kit.sites import MODULES, PROFILE, copy_packages, count_files, new_site, start_dshd
from kit.table import compare
from kit.timing import command_seconds, interleave

NEEDS = ("pm2",)  # for its files


def measure(folder, rounds):
    with new_site(folder / "dshd") as site:
        copy_packages(site.home / MODULES)
        size = count_files(site.home / PROFILE)
        start_dshd(site)
        site.ctl("testbed", "init")
        copies = (folder / f"copy-{number}" for number in itertools.count())

        def copy():
            os.sync()
            return command_seconds(site, "cp", "-a", site.home / PROFILE, next(copies))

        def sync(files, interface=by_ctl):
            for number in range(files):
                site.write(f"{MODULES}/changing/{number // 100}/{number}.js", f"// {uuid.uuid4()}\n")
            os.sync()
            return interface(site, "testbed sync")

        sync(0)
        ours = {f"1 of {size:,} files changed: {name}": partial(sync, 1, each) for name, each in INTERFACES.items()}
        ours |= {f"{files:,} changed: `ctl`": partial(sync, files) for files in (100, 10_000)}
        taken = interleave(rounds, copy=copy, **ours)
    for title in ours:
        yield compare(f"`testbed sync`, {title}", taken[title], "`cp -a`", taken["copy"])
