"""Copies of dsh's data from before an upgrade, and what a downgrade restores from them."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..base.durable import Record, naming_full_disk, replace_file
from ..base.errors import Refused
from ..base.lenience import logging_errors
from ..harness import data_versions
from ..harness.data_locations import DataLocations, find_data_locations
from ..harness.home import DATA, Home
from ..harness.isolation import Move
from ..harness.versions import Dsh
from ..testbed import data
from .site import Site

BACKUP_DIRECTORY = "data"
_SET_ASIDE_DIRECTORY = "set-aside"
_ORIGIN_FILE = "data-origin.json"


class BackupOrigin(Record):
    dsh_version: str
    """Of the dsh that had last run on the data."""


@dataclass(frozen=True)
class DataRestore:
    """The storage files to replace as the home moves to another dsh. Chats are never among them."""

    sources: Mapping[str, Path | None]
    """By path, the file that replaces it, or None to remove it."""
    set_aside_directory: Path
    custom_roots: Mapping[str, Path]

    def apply(self, home_directory: Path) -> None:
        """Set each file aside, and put its source in its place. Blocks. dsh must be stopped."""
        for path, source in self.sources.items():
            location = DataLocations(home_directory, self.custom_roots).get_location(path)
            with naming_full_disk(f"restore {path}"):
                if (content := _read_file(location)) is not None:
                    replace_file(self.set_aside_directory / path, content)
                if source:
                    replace_file(location, source.read_bytes())
                else:
                    location.unlink()


def create_backup(site: Site, evolution_directory: Path, dsh: Dsh) -> Path | None:
    """Copy the data that `dsh` has written into `evolution_directory`, and return where, if there is any. Blocks."""
    locations = find_data_locations(site.home, site.workdir)
    files = data.data_files(site.home, site.scope, [name for name in DATA if name not in locations.custom_roots])
    custom_files = {name: locations.list_custom_files(name) for name in locations.custom_roots}
    backup = site.home.make_copy_at(evolution_directory / BACKUP_DIRECTORY)
    try:
        data.copy_files(Move(site.home, backup), files)  # even none: a downgrade needs to know that there were none
        for name, paths in custom_files.items():
            data.copy_files(Move(Home(locations.custom_roots[name]), Home(backup.path / name)), paths)
    except BaseException:
        shutil.rmtree(backup.path, ignore_errors=True)  # a partial copy must not pass for a backup
        raise
    BackupOrigin(dsh_version=dsh.version).save(evolution_directory / _ORIGIN_FILE)
    return backup.path if files or any(custom_files.values()) else None


def plan_restore(site: Site, dsh: Dsh) -> DataRestore | None:
    """Return what must be restored before the older `dsh` starts, or None if nothing. Blocks.

    Raises `Refused` if `dsh` cannot read a file, and no backup has it in an older version.
    """
    locations, backup = find_data_locations(site.home, site.workdir), _find_backup(site, dsh)
    newer_files = {file.path: file for file in data_versions.find_newer_files_at(locations, dsh)}
    sources: dict[str, Path | None] = {}
    for path in data_versions.VERSIONED_STORAGE:
        if backup is None:
            if path in newer_files:
                raise Refused(f"cannot go back to {dsh}: {newer_files[path]}, and dshd has no copy from before that")
            continue
        old_version, version = map(data_versions.read_version, (backup / path, locations.get_location(path)))
        if path in newer_files or (old_version and version and old_version < version):
            sources[path] = backup / path if old_version else None
    if not (backup and sources):
        return None
    return DataRestore(sources, backup.with_name(_SET_ASIDE_DIRECTORY) / str(time.time_ns()), locations.custom_roots)


def plan_reapply(site: Site, dsh: Dsh) -> DataRestore | None:
    """Return what gives the newer `dsh` back the files that the last downgrade set aside, or None if nothing. Blocks.

    A file that the older dsh has changed since stays, and `dsh` migrates it again.
    """
    directories = (site.state / "evolutions").glob(f"[0-9]*/{_SET_ASIDE_DIRECTORY}/[0-9]*")
    set_aside = max(directories, key=lambda directory: directory.name, default=None)
    if set_aside is None or data_versions.find_newer_files(set_aside, dsh):
        return None
    backup = set_aside.parent.with_name(BACKUP_DIRECTORY)
    locations = find_data_locations(site.home, site.workdir)
    sources = {
        path: set_aside / path
        for path in data_versions.VERSIONED_STORAGE
        if (set_aside / path).is_file() and _read_file(locations.get_location(path)) == _read_file(backup / path)
    }
    if not sources:
        return None
    return DataRestore(sources, set_aside.with_name(f"older-{time.time_ns()}"), locations.custom_roots)


def _read_file(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _find_backup(site: Site, dsh: Dsh) -> Path | None:
    """Return the newest backup that `dsh` can read."""
    backups = (site.state / "evolutions").glob(f"[0-9]*/{BACKUP_DIRECTORY}")
    for backup in sorted(backups, key=lambda backup: backup.parent.name.zfill(20), reverse=True):
        origin = None
        with logging_errors():
            origin = BackupOrigin.load(backup.with_name(_ORIGIN_FILE))
        if (origin is None or dsh.is_at_least(origin.dsh_version)) and not data_versions.find_newer_files(backup, dsh):
            return backup
    return None
