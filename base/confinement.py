"""Restricting the writes of a process tree to some paths, with whichever mechanism the kernel offers."""

import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import psutil

from . import processes

PROBE_TIMEOUT_SECONDS = 30
FORK_POLL_SECONDS = 0.001
FORK_TIMEOUT_SECONDS = 5

_SIGNAL_EXIT_BASE = 128
_SANDBOX_EXEC = "/usr/bin/sandbox-exec"


class Backend(Protocol):
    @property
    def denial_pattern(self) -> str:
        """Matches the error message of a denied write, in any letter case."""
        ...

    @property
    def forks(self) -> bool:
        """Whether the command runs as a child of the started process, instead of replacing it."""
        ...

    def make_prefix(self, writable_paths: Sequence[str]) -> list[str]: ...


@dataclass(frozen=True)
class Bubblewrap:
    """A mount namespace in which the rest is read-only. Process ids and the network stay shared."""

    program: str
    # A rename to a path outside fails with EXDEV, before the kernel looks at the mount's flags.
    denial_pattern = "read-only file system|cross-device link"
    forks = True

    def make_prefix(self, writable_paths: Sequence[str]) -> list[str]:
        # A nested bubblewrap, such as dsh's sandbox, writes its user id map under /proc.
        prefix = [self.program, "--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", "/proc", "/proc"]
        for path in writable_paths:
            prefix += ["--bind", path, path]
        return [*prefix, "--"]


@dataclass(frozen=True)
class Landlock:
    denial_pattern = "permission denied"
    forks = False

    def make_prefix(self, writable_paths: Sequence[str]) -> list[str]:
        script = str(Path(__file__).with_name("landlock.py"))
        return [sys.executable, "-I", "-S", script, "/dev", *writable_paths, "--"]


@dataclass(frozen=True)
class Seatbelt:
    denial_pattern = "operation not permitted"
    forks = False

    def make_prefix(self, writable_paths: Sequence[str]) -> list[str]:
        subpaths = " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in ("/dev", *writable_paths))
        rules = [
            "(version 1)",
            "(allow default)",
            "(deny file-write*)",
            f"(allow file-write* {subpaths})",
            # Seatbelt profiles do not nest, so dsh's own sandbox has to start outside this one.
            f'(allow process-exec (literal "{_SANDBOX_EXEC}") (with no-sandbox))',
        ]
        return [_SANDBOX_EXEC, "-p", "\n".join(rules), "--"]


@functools.cache
def find_backend() -> Backend | None:
    """Return the first backend that can run a command here.

    The order is that of dsh's own sandbox, which cannot use bubblewrap under Landlock, because that denies mount(2).
    """
    backends: list[Backend] = [Seatbelt()] if sys.platform == "darwin" else [Landlock()]
    if program := shutil.which("bwrap"):
        backends.insert(0, Bubblewrap(program))
    return next(filter(is_usable, backends), None)


def is_usable(backend: Backend) -> bool:
    command = [*backend.make_prefix([]), "/bin/sh", "-c", ":"]
    try:
        subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=PROBE_TIMEOUT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


@dataclass(frozen=True)
class Confinement:
    """The paths that a process tree may write. With no `backend`, nothing is restricted."""

    backend: Backend | None = None
    writable_paths: tuple[Path, ...] = ()
    """Those that do not exist at the start are skipped."""
    created_directories: tuple[Path, ...] = ()
    """Also writable. `create_directories` creates them."""
    temporary_directory: Path | None = None
    """Replaces the system's, which is not writable."""

    def with_directories(self, *directories: Path) -> "Confinement":
        return replace(self, created_directories=(*self.created_directories, *directories))

    def create_directories(self) -> None:
        for directory in self._own_directories if self.backend else ():
            with suppress(OSError):  # then an unconfined process could not write there either
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)

    def wrap_command(self, command: Sequence[str]) -> list[str]:
        """Return `command` with the prefix that confines it. Call `create_directories` first."""
        if self.backend is None:
            return list(command)
        return [*self.backend.make_prefix([str(path) for path in self._resolve_roots() if path.exists()]), *command]

    def make_environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        if self.backend and self.temporary_directory:
            return {**inherited, "TMPDIR": str(self.temporary_directory)}
        return dict(inherited)

    def find_command_process(self, started_pid: int) -> psutil.Process:
        """Return the process that runs the wrapped command, or the started one if it has already exited."""
        started = psutil.Process(started_pid)
        deadline = time.monotonic() + FORK_TIMEOUT_SECONDS
        while self.backend and self.backend.forks and processes.is_alive(started) and time.monotonic() < deadline:
            if children := started.children():
                return children[0]
            time.sleep(FORK_POLL_SECONDS)
        return started

    def translate_exit_code(self, exit_code: int) -> int:
        """Return the wrapped command's `exit_code` as `subprocess` would report it: negative for a signal."""
        signal_number = exit_code - _SIGNAL_EXIT_BASE
        if self.backend and self.backend.forks and signal_number in signal.valid_signals():
            return -signal_number
        return exit_code

    def find_denied_path(self, error_text: str) -> str | None:
        """Return the path of a write that, according to `error_text`, failed only because of this confinement."""
        if self.backend is None:
            return None
        for line in error_text.splitlines():
            if not re.search(self.backend.denial_pattern, line, re.IGNORECASE):
                continue
            paths = _find_paths(line)
            for path in reversed(paths):
                if self._is_denied(path):
                    return path
            roots = {self._find_root(path) for path in paths}
            if "cross-device" in line.lower() and len(roots) > 1 and None not in roots:  # each root is a mount
                return paths[-1]
        return None

    @property
    def _own_directories(self) -> list[Path]:
        return [*self.created_directories, *filter(None, [self.temporary_directory])]

    def _resolve_roots(self) -> list[Path]:
        """Return the real writable paths without nested ones, because a rename between two mounts fails."""
        paths = {Path(os.path.realpath(path)) for path in (*self.writable_paths, *self._own_directories)}
        return sorted(path for path in paths if paths.isdisjoint(path.parents))

    def _find_root(self, path: str) -> Path | None:
        real_path = Path(os.path.realpath(path))
        roots = filter(os.path.exists, self._resolve_roots())
        return next((root for root in roots if real_path.is_relative_to(root)), None)

    def _is_denied(self, path: str) -> bool:
        if self._find_root(path):
            return False
        real_path = Path(os.path.realpath(path))
        nearest_existing = next(filter(os.path.exists, (real_path, *real_path.parents)))
        return os.access(nearest_existing, os.W_OK)


def _find_paths(line: str) -> list[str]:
    """Return the quoted absolute paths in `line`, or else its last unquoted one. A truncated line has no end quote."""
    quoted_paths = re.findall(r"""(?<!\w)['"\u2018](/[^'"\u2019\0]*)""", line)
    return quoted_paths or re.findall(r"(?<!\S)/[^\s:,\0]+", line)[-1:]
