"""Deciding what a write will do to a live root, before anything is touched."""

import os
import secrets
import unicodedata
from dataclasses import dataclass

from ..base.errors import Conflict
from . import disk, paths
from .model import FOLDER_MODE, Change, Entry, is_folder
from .trees import EMPTY


@dataclass(frozen=True)
class Plan:
    root: str
    token: str  # tells this write's drafts from any other file
    changes: list[Change]  # parents first; `before` is what was seen on disk
    modes: dict[str, tuple[int, int]]  # the old and new mode of each folder that is locked or changes mode

    def drafts(self) -> dict[str, str]:
        """Where each new path is prepared: beside its place, or inside the draft of its new parent."""
        drafts: dict[str, str] = {}
        for number, change in enumerate(self.changes):
            if change.after and not keeps_folder(change):
                folder, _, name = change.path.rpartition("/")
                beside = paths.join(folder, f".dshd-draft-{self.token}-{number}")
                drafts[change.path] = f"{drafts[folder]}/{name}" if folder in drafts else beside
        return drafts

    def outermost_drafts(self) -> dict[str, str]:
        drafts = self.drafts()
        return {path: draft for path, draft in drafts.items() if paths.parent(path) not in drafts}


def keeps_folder(change: Change) -> bool:
    return is_folder(change.before) and is_folder(change.after)


class Root:
    """A look at a live root that never passes through a link. It remembers folders, so keep it briefly.

    A path exists only in its exact spelling, also on a disk that ignores letter case or Unicode normal form.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self._folders: dict[str, int | None] = {}
        self._names: dict[str, set[str]] = {}

    def at(self, path: str) -> str:
        return f"{self.location}/{path}"

    def folder_mode(self, path: str) -> int | None:
        if path not in self._folders:
            self._folders[path] = disk.folder_mode(self.at(path)) if self._is_exact(path) else None
        return self._folders[path]

    def reaches(self, path: str) -> bool:
        return not path or self.folder_mode(paths.parent(path)) is not None

    def observe(self, path: str) -> Entry | None:
        return disk.observe(self.at(path)) if self._is_exact(path) else None

    def find_alias(self, path: str) -> str | None:
        """Return the path of another spelling that the disk would open for `path`, if there is one."""
        directory, _, name = path.rpartition("/")
        if name in self._names.get(directory, ()) or not (
            name and self.reaches(path) and disk.status_of(self.at(path))
        ):
            return None
        try:
            names = self._names[directory] = set(os.listdir(self.at(directory)))
        except (PermissionError, FileNotFoundError):
            return None
        if name in names:
            return None
        return next((paths.join(directory, other) for other in names if _fold_name(other) == _fold_name(name)), None)

    def _is_exact(self, path: str) -> bool:
        return self.reaches(path) and self.find_alias(path) is None


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def matches(expected: Entry | None, seen: Entry | None) -> bool:
    if expected and expected.implied:
        return seen is None or seen.kind == "dir"
    if expected and seen and expected.kind == seen.kind == "dir":
        return expected.mode == seen.mode
    return expected == seen


def make_plan(root: Root, changes: list[Change]) -> Plan:
    pending: dict[str, Change] = {}
    conflicts: set[str] = set()
    for change in changes:
        seen = root.observe(change.path)
        if matches(change.after, seen):
            continue
        is_unlisted_directory = (
            change.before is None and is_folder(seen) and is_folder(change.after)
        )  # all in it is omitted
        if not (matches(change.before, seen) or is_unlisted_directory):
            conflicts.add(change.path)
        pending[change.path] = Change(change.path, seen, change.after)
    conflicts |= _add_missing_parents(root, pending)
    aliases = {alias for path, change in pending.items() if change.after and (alias := root.find_alias(path))}
    conflicts |= {alias for alias in aliases if alias not in pending or pending[alias].after}
    conflicts |= _strangers_in_the_way(root, pending, aliases)
    if conflicts:
        raise Conflict(
            f"cannot write to {paths.shown(root.location)}: changed meanwhile: {paths.some(sorted(conflicts))}. "
            "Nothing was written"
        )
    ordered = [pending[path] for path in sorted(pending)]
    return Plan(root.location, secrets.token_hex(4), ordered, _folder_modes(root, ordered))


def _add_missing_parents(root: Root, pending: dict[str, Change]) -> set[str]:
    """Returns the parents that cannot be made, because a file or link is there."""
    blocked: set[str] = set()
    needed = {paths.parent(path) for path, change in pending.items() if change.after}
    for folder in {step for path in needed for step in paths.lineage(path)}:
        if folder in pending or root.folder_mode(folder) is not None:
            continue
        if root.observe(folder):
            blocked.add(folder)
        pending[folder] = Change(folder, None, Entry("dir", FOLDER_MODE, EMPTY, 0))
    return blocked


def _strangers_in_the_way(root: Root, pending: dict[str, Change], aliases: set[str]) -> set[str]:
    """What the write does not know of, inside folders that must make way for a file, a link or another spelling."""
    doomed: set[str] = set()
    for path, change in sorted(pending.items()):
        replaced = path in aliases or (change.after is not None and not is_folder(change.after))
        if is_folder(change.before) and (replaced or paths.parent(path) in doomed):
            doomed.add(path)
    return {f"{folder}/{name}" for folder in doomed for name in os.listdir(root.at(folder))} - pending.keys()


def _folder_modes(root: Root, changes: list[Change]) -> dict[str, tuple[int, int]]:
    modes: dict[str, tuple[int, int]] = {}
    for change in changes:
        folder = paths.parent(change.path)
        mode = root.folder_mode(folder)
        if mode is not None and mode != disk.unlocked(mode):
            modes.setdefault(folder, (mode, mode))
        if (new := change.after) and new.kind == "dir" and not new.implied:
            old_mode = change.before.mode if change.before and keeps_folder(change) else new.mode
            if old_mode != new.mode or new.mode != disk.unlocked(new.mode):
                modes[change.path] = old_mode, new.mode
    return modes
