"""Measure dshd beside its peers, or beside a bare dsh, and print a Markdown table. Needs Linux."""

import argparse
import os
import signal
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from kit import sites, table, tools

NAMES = [
    *("comeback", "kill", "suspend", "status", "idle", "snapshot", "evolve", "large_evolve", "recovery", "unaided"),
    *("bridge", "sync", "plans", "graph", "fingerprint", "page", "confinement"),
]
SIZED = ("snapshot", "large_evolve", "sync", "plans", "fingerprint", "page")
"""These also run at ten times the usual size, for one round."""
CASES = {name: import_module(f"cases.{name}") for name in (*NAMES, "chaos")}


def parse_arguments():
    listing = "\n".join(f"  {name:14}{case.__doc__.splitlines()[0]}" for name, case in CASES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"benchmarks:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="BENCHMARK", help="all but chaos by default")
    parser.add_argument("--rounds", type=int, default=3, help="3 by default; quick benchmarks take a multiple")
    parser.add_argument("--times", type=int, help="the usual number of files, chats and plans; 1, then 10, by default")
    arguments = parser.parse_args()
    arguments.names = arguments.names or NAMES
    if unknown := [name for name in arguments.names if name not in CASES]:
        parser.error(f"there is no benchmark {', '.join(unknown)}. Choose from {', '.join(CASES)}")
    if any(each is not None and each < 1 for each in (arguments.rounds, arguments.times)):
        parser.error("--rounds and --times must be at least 1")
    return arguments


def run(name, rounds, times):
    """Whether it could be measured. A missed target is a result, not a failure."""
    sites.Size.times = times
    began, load = time.monotonic(), os.getloadavg()[0]
    # A short path, because the peers' unix sockets live in it.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as folder:
        try:
            for row in CASES[name].measure(Path(folder), rounds):
                print(row, flush=True)
        except Exception:
            traceback.print_exc()
            for log in Path(folder).glob("**/dshd.out"):
                print(f"--- {log.relative_to(folder)}\n{log.read_text()[-3000:]}", file=sys.stderr)
            return False
    print(f"{name} took {time.monotonic() - began:.0f} s, from a load of {load:.1f}", file=sys.stderr)
    return True


def main():
    arguments = parse_arguments()
    if missing := tools.missing(program for name in arguments.names for program in CASES[name].NEEDS):
        sys.exit("\n".join(missing))
    for each in (signal.SIGTERM, signal.SIGHUP):  # unwind, so that no process is left behind
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    print(table.HEADER, flush=True)
    runs = [(name, arguments.rounds, arguments.times or 1) for name in arguments.names]
    runs += [(name, 1, 10) for name in arguments.names if name in SIZED and not arguments.times]
    if failed := [name for name, *size in runs if not run(name, *size)]:
        sys.exit(f"could not measure: {', '.join(failed)}")


if __name__ == "__main__":
    main()
