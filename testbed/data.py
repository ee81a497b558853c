"""The files of a home that no snapshot holds: chats, storage, and whatever plugins keep there."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from ..base import processes
from ..base.durable import naming_full_disk
from ..base.errors import DiskFull
from ..harness import census
from ..harness.command_line import parse_command_line
from ..harness.home import DISPOSABLE, PROFILES, STATE, Home
from ..harness.isolation import Move
from ..snapshots import Scope

SPARE_BYTES = 256 << 20  # a copy must not fill the disk under main


def data_files(home: Home, scope: Scope, names: Iterable[str] | None = None) -> list[str]:
    """All of them, or those under some entries at the top of the home."""
    tops = sorted(set(os.listdir(home.path) if names is None else names) - {STATE, PROFILES, *DISPOSABLE})
    files = [path for top in tops if top not in scope.include for path in _files_under(home.path, top)]
    if names is None:
        locks = (lock for folder in (PROFILES, home.folder) for lock in (home.path / folder).glob("*.lock"))
        files += [str(lock.relative_to(home.path)) for lock in locks]
    return [path for path in files if not scope.holds(path)]


def _files_under(root: Path, top: str) -> Iterator[str]:
    if (root / top).is_file():
        yield top
    for folder, folders, files in os.walk(root / top):
        for name in sorted(files + [name for name in folders if Path(folder, name).is_symlink()]):
            if (file := Path(folder, name)).is_file() or file.is_symlink():
                yield str(file.relative_to(root))


def copy_files(move: Move, paths: Iterable[str]) -> None:
    source, target = move.source.path, move.target.path
    with naming_full_disk(f"copy data to {target}"):
        target.mkdir(parents=True, exist_ok=True)
        room = shutil.disk_usage(target).free - SPARE_BYTES
        for path in paths:
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            try:
                if "/" in path and (source / path).is_symlink():
                    (target / path).symlink_to(move.link(path, os.readlink(source / path)))
                    continue
                if (room := room - (source / path).stat().st_size) < 0:
                    raise DiskFull(f"cannot copy data to {target}: the disk would be full. Free some space")
                shutil.copy2(source / path, target / path)
            except FileNotFoundError:
                continue  # main is running, and has just removed it


def lock_holder(home: Home, path: str) -> psutil.Process | None:
    """The living process that a lock file names, if it can have written it. After a reboot the pid is a stranger's."""
    file = home.path / path
    try:
        pid = re.search(rb"\d{1,7}", file.read_bytes()[:4096]) if file.suffix in (".lock", ".pid") else None
        holder = psutil.Process(int(pid[0])) if pid else None
        if holder is None or holder.create_time() > file.stat().st_mtime + 1:
            return None
        command = processes.arguments_of(holder)
        traces = [*command, *processes.open_paths(holder)]
        is_dsh = parse_command_line(command) or census.marker_of(holder)
        return holder if is_dsh or any(str(home.path) in trace for trace in traces) else None
    except (OSError, psutil.Error):
        return None
