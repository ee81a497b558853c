"""The data that plugins keep inside the profile. Like chats, it is in no snapshot, and dshd never changes it."""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..harness.home import Home, is_within
from ..harness.manifest import package_of
from ..snapshots import Change, disk
from ..snapshots.walk import MAX_READ_ATTEMPTS, SQLITE_JOURNAL_SUFFIXES

MARKER_DIRECTORY = "plugin-data"
MARKER_GRACE_SECONDS = 60  # dsh creates a marker before the file that it stands for

_PROGRAM_NAME = re.compile(r".*\.([cm]?[jt]sx?|node|wasm)|(package|cordis.*|pnpm-.*)\.(json|ya?ml)")
_CODE_NAME = re.compile(
    rf"{_PROGRAM_NAME.pattern}|.*\.(vue|css|py|sh)|((.*[.-]|[jt]s)?config|settings)\.(json|ya?ml|toml)"
)
_DATA_NAME = re.compile(r".*\.(jsonl|ndjson|log(\.\d+)?|pid|(db|sqlite)3?|duckdb)(\.gz|-wal|-shm|-journal)?")
_SQLITE_HEADER = b"SQLite format 3\0"
_SQLITE_SUFFIXES = (*SQLITE_JOURNAL_SUFFIXES, "-shm")


def is_code(path: str) -> bool:
    """Return True if the name of `path` is that of code or configuration."""
    return _CODE_NAME.fullmatch(os.path.basename(path).lower()) is not None


def can_be_data(home: Home, path: str) -> bool:
    """Return False for the files that dsh itself loads, which are never data, whoever has written them."""
    is_program = _PROGRAM_NAME.fullmatch(os.path.basename(path).lower())
    return not (is_program or path in home.config_files or path in home.install_records)


def is_plugin_resource(home: Home, path: str) -> bool:
    """Return True if `path` is in the profile and is not code or configuration. It may or may not be data."""
    return is_within(path, home.folder) and not is_code(path) and can_be_data(home, path)


def has_data_format(home: Home, path: str) -> bool:
    """Return True if `path` is a log or a database in the profile, by its name or its header."""
    if not is_plugin_resource(home, path):
        return False
    return _DATA_NAME.fullmatch(os.path.basename(path).lower()) is not None or is_sqlite(home.path / path)


def find_data_changes(home: Home, changes: Sequence[Change]) -> list[str]:
    """Return the logs and databases that `changes` write, except those of a plugin that is installed by them.

    The removal of a database's journal counts as a write.
    """
    added_paths = {change.path for change in changes if change.before is None}
    installed_plugins = {
        _get_plugin(home, change.path) for change in changes if _is_installation(home, change, added_paths)
    }
    return [
        change.path
        for change in changes
        if (change.after.kind == "file" if change.after else change.path.endswith(_SQLITE_SUFFIXES))
        and _get_plugin(home, change.path) not in installed_plugins
        and has_data_format(home, change.path)
    ]


def _is_installation(home: Home, change: Change, added_paths: Collection[str]) -> bool:
    """Return True if `change` adds code in a new plugin directory, or changes the manifest of a package."""
    plugin = _get_plugin(home, change.path)
    if is_within(change.path, home.modules) and change.path == f"{plugin}/package.json":
        return True
    return plugin in added_paths and is_code(change.path)


def add_sqlite_journals(paths: Collection[str]) -> set[str]:
    """Return `paths` with the journals that each would have as a database. A stale journal corrupts its database."""
    return {*paths, *(path + suffix for path in paths for suffix in _SQLITE_SUFFIXES)}


def _get_plugin(home: Home, path: str) -> str:
    if is_within(path, home.modules):
        return f"{home.modules}/{package_of(path.removeprefix(f'{home.modules}/'))}"
    return home.unit_of(path)


def is_sqlite(location: Path) -> bool:
    with suppress(OSError):
        if file := disk.open_file(str(location)):
            with file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False


class DataMarkers:
    """The paths that are known to be data, as a tree of empty files. A running dsh adds to it, also without dshd."""

    def __init__(self, state_directory: Path) -> None:
        self.directory = state_directory / MARKER_DIRECTORY

    def list_paths(self) -> Iterator[str]:
        for directory, _, names in os.walk(self.directory):
            prefix = os.path.relpath(directory, self.directory)
            yield from (os.path.normpath(f"{prefix}/{name}") for name in names)

    def add(self, path: str) -> None:
        with suppress(OSError):  # the next capture finds it again
            (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / path).touch()

    def discard_if_stale(self, path: str) -> None:
        """Remove the marker of `path`, whose file does not exist, unless that is about to be created."""
        with suppress(OSError):
            if (self.directory / path).stat().st_mtime < time.time() - MARKER_GRACE_SECONDS:
                (self.directory / path).unlink()
                os.removedirs((self.directory / path).parent)


def copy_data(source: Home, target: Home, paths: Iterable[str]) -> None:
    """Make the data files `paths` in `target` equal to those in `source`, where a dsh may be writing them."""
    for path in paths:
        original, copy = source.path / path, target.path / path
        if path.endswith(_SQLITE_SUFFIXES) or (original.exists() and not original.is_file()):
            continue
        if not copy.parent.resolve().is_relative_to(target.path.resolve()):
            continue  # a linked directory leads to the original
        suffixes = ("", *SQLITE_JOURNAL_SUFFIXES)
        if all(_get_version(f"{original}{suffix}") == _get_version(f"{copy}{suffix}") for suffix in suffixes):
            continue
        if not _copy_consistently(original, copy) and is_sqlite(copy):
            _remove_with_journals(copy)  # the plugin then starts with a new database, not with a corrupt one


def _copy_consistently(original: Path, copy: Path) -> bool:
    """Copy `original` and its journals. Returns False if it was written during every attempt.

    SQLite's own backup would take a lock, which makes a write by the plugin on main fail.
    """
    copy.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(MAX_READ_ATTEMPTS):
        version = _get_version(str(original))
        _remove_with_journals(copy)
        for suffix in ("", *SQLITE_JOURNAL_SUFFIXES):
            with suppress(FileNotFoundError):
                shutil.copy2(f"{original}{suffix}", f"{copy}{suffix}")
        if _get_version(str(original)) == version:
            return True
    return False


def _remove_with_journals(location: Path) -> None:
    for suffix in ("", *_SQLITE_SUFFIXES):
        disk.remove(f"{location}{suffix}")


def _get_version(location: str) -> tuple[int, int] | None:
    status = disk.status_of(location)
    return status and (status.st_size, status.st_mtime_ns)
