"""Which other processes on this machine are a dsh on a given home, or are left over from one."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..base import processes
from .command_line import DESKTOP_PROFILE, CommandLine, make_portable, parse_command_line
from .home import Home
from .launch import MARKER
from .options import DshOptions
from .places import HOME_VARIABLE, named_home

HELD: set[int] = set()
"""The sessions of the dshs that this dshd holds before their boot. They look like any other, and are on no home yet."""


@dataclass(frozen=True)
class Sighting:
    process: psutil.Process
    command_line: CommandLine
    marker: str | None

    @property
    def profile(self) -> str | None:
        return self.command_line.profile

    def __str__(self) -> str:
        name = "DSH Desktop" if self.profile == DESKTOP_PROFILE else f"dsh {self.profile or 'command'}"
        return f"{name} (pid {self.process.pid})"


def program_of(process: psutil.Process) -> tuple[str, ...] | None:
    """The command that would start this very dsh again, from any folder."""
    with suppress(psutil.Error, OSError):
        if command_line := parse_command_line(processes.arguments_of(process)):
            interpreter_options, scripts = command_line.program[1:-1], command_line.program[1:][-1:]
            scripts = [os.path.join(process.cwd(), script) for script in scripts]
            return make_portable([process.exe(), *interpreter_options, *scripts])
    return None


def read_options(process: psutil.Process) -> DshOptions:
    """Return the options that the dsh `process` was started with, or none if the system denies reading them."""
    with suppress(psutil.Error, OSError):
        if command_line := parse_command_line(processes.arguments_of(process)):
            return DshOptions.from_arguments(command_line.arguments, process.cwd())
    return DshOptions()


def read_environment(process: psutil.Process) -> dict[str, str]:
    """Return the environment that the dsh `process` was started with, without the changes for dshd's prelude."""
    environment = processes.environment_of(process)
    if instructions := environment.pop("DSHD_PRELUDE", None):
        environment["NODE_OPTIONS"] = json.loads(instructions).get("nodeOptions", "")
    return environment


def on_home(home: Home) -> list[Sighting]:
    """Every dsh on this home, without those that another dsh here started."""
    found: dict[int, Sighting] = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (command_line := parse_command_line(processes.command_line(pid))) is None or _is_held(pid):
                continue
            process = psutil.Process(pid)
            environment = processes.environment_of(process)
            if _is_same(_home_of(process, environment), home.path) and processes.is_alive(process):
                found[process.pid] = Sighting(process, command_line, environment.get(MARKER))
    return [each for each in found.values() if _parent_pid(each.process) not in found]


def marked(*markers: str) -> list[psutil.Process]:
    """Every process that descends from a launch with one of these markers, even if it has left its family."""
    found = (each for each in psutil.process_iter() if marker_of(each) in markers)
    return [each for each in found if each.pid != os.getpid() and not _is_held(each.pid)]


def _is_held(pid: int) -> bool:
    with suppress(OSError):
        return os.getsid(pid) in HELD
    return False


def marker_of(process: psutil.Process) -> str | None:
    try:
        return processes.environment_of(process).get(MARKER)
    except (psutil.Error, OSError):
        return None


def _home_of(process: psutil.Process, environment: dict[str, str]) -> Path:
    named = named_home(environment.get(HOME_VARIABLE))
    if named == "~" or named.startswith("~/"):
        named = os.path.join(environment.get("HOME", ""), named[2:])
    return Path(process.cwd(), named).resolve()


def _is_same(one: Path, other: Path) -> bool:
    return one == other or one.samefile(other)  # a Mac's disk ignores letter case, and resolving does not mend that


def _parent_pid(process: psutil.Process) -> int | None:
    try:
        return process.ppid()
    except psutil.Error:
        return None
