"""Fingerprinting a workspace that has not changed, beside a bare `os.scandir` walk that stats every entry.

The files are those of real packages, with their own ignore files, under a top one of 200 patterns.
"""

import os
from functools import partial

from dshd.plans.workspace import Scanner
from kit.sites import copy_packages, count_files, warm
from kit.table import compare
from kit.timing import interleave, seconds

NEEDS = ("pm2",)
SAMPLES_A_ROUND = 5


def bare_walk(folder):
    with os.scandir(folder) as entries:
        for entry in entries:
            entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                bare_walk(entry.path)


def measure(folder, rounds):
    copy_packages(workspace := folder / "workspace")
    for modules in sorted(workspace.rglob("node_modules"), reverse=True):  # under that name they are not scanned
        modules.rename(modules.with_name("vendored-modules"))
    (workspace / ".gitignore").write_text("".join(f"*.tmp{n}\nout{n}/\n" for n in range(100)))
    os.sync()
    warm(workspace)
    scan = partial(seconds, Scanner(folder / "scans").fingerprint, str(workspace))
    first = scan()
    taken = interleave(rounds * SAMPLES_A_ROUND, ours=scan, bare=partial(seconds, bare_walk, workspace))
    title = f"Fingerprint of {count_files(workspace):,} unchanged files"
    yield compare(title, taken["ours"], "a bare stat walk", taken["bare"], at_most=1.5, unit="ms")
    yield compare("The first, which reads them", [first], "a bare stat walk", taken["bare"], unit="ms")
