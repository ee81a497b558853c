"""Changing a live root so that a crash at any step leaves the old state or the new one.

All that needs space or can be found damaged is done first, in drafts. Renaming the journal is the point of no
return: before it a write is taken back, after it the write is finished. Every step is safe to repeat.
"""

import errno
import json
import os
import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from ..base.durable import replace_file, sync_folder
from ..base.errors import Damaged, DshdError, UnfinishedWriteError
from . import disk, paths
from .model import Change, Entry, is_folder
from .objects import Objects
from .plan import Plan, Root, make_plan, matches

MANY_CHANGES = 500  # from here on, one sync of everything is quicker than one for each file


class Writer:
    """Its caller keeps other writers out."""

    def __init__(self, objects: Objects, folder: Path) -> None:
        self._objects = objects
        self._folder = folder
        self._preparing = folder / "write.preparing"
        self._prepared = folder / "write.prepared"

    def write(self, root: str, changes: list[Change]) -> None:
        self.finish()
        plan = make_plan(Root(root), changes)
        if not plan.changes:
            return
        replace_file(self._preparing, _encode(plan))
        try:
            self._prepare(plan)
            self._preparing.rename(self._prepared)
        except BaseException:
            self._take_back(plan)
            raise
        try:
            with disk.explaining("finish a write"):
                self._complete(plan)
        except DshdError as error:
            raise UnfinishedWriteError(str(error)) from error

    def finish(self) -> bool:
        for unfinished_journal in self._folder.glob(f".{self._preparing.name}.*"):
            unfinished_journal.unlink()
        if self._prepared.exists():
            self._complete(_load(self._prepared))
        elif self._preparing.exists():
            self._take_back(_load(self._preparing))
        else:
            return False
        return True

    def _prepare(self, plan: Plan) -> None:
        root, drafts = Root(plan.root), plan.drafts()
        _unlock_folders(plan)
        _check_writable(plan)
        for change in plan.changes:
            if change.after and change.path in drafts:
                content = self._objects.chunks(change.after.digest, change.path)
                disk.create(root.at(drafts[change.path]), change.after, content, durable=not _syncs_at_once(plan))
        _sync(plan, drafts.values())

    def _take_back(self, plan: Plan) -> None:
        _remove_drafts(plan)
        _set_modes(plan, {path: old for path, (old, _) in plan.modes.items()})
        _sync(plan, plan.outermost_drafts().values())
        self._preparing.unlink(missing_ok=True)

    def _complete(self, plan: Plan) -> None:
        sync_folder(self._folder)  # the decision must be on disk before its first effect
        _remove_old(plan)
        _move_drafts_in(plan)
        _remove_drafts(plan)
        _set_modes(plan, {path: new for path, (_, new) in plan.modes.items()})
        _sync(plan, (change.path for change in plan.changes))
        self._prepared.unlink()
        sync_folder(self._folder)


def _needs_removal(change: Change) -> bool:
    """A rename replaces a file or link in one step, but not to or from a folder."""
    return change.before is not None and (change.after is None or is_folder(change.before) != is_folder(change.after))


def _unlock_folders(plan: Plan) -> None:
    root = Root(plan.root)
    for path, (old, _) in plan.modes.items():
        if old != disk.unlocked(old) and root.folder_mode(path) == old:
            os.chmod(root.at(path), disk.unlocked(old))


def _check_writable(plan: Plan) -> None:
    """A removal has no draft, so it would find out too late that a folder is someone else's."""
    root = Root(plan.root)
    for folder in {paths.parent(change.path) for change in plan.changes}:
        if root.folder_mode(folder) is not None and not os.access(root.at(folder), os.W_OK | os.X_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), root.at(folder))


def _remove_old(plan: Plan) -> None:
    root = Root(plan.root)
    for change in filter(_needs_removal, reversed(plan.changes)):
        seen = root.observe(change.path)
        if is_folder(change.before):
            if is_folder(seen):
                _remove_if_empty(root.at(change.path))
        elif seen == change.before:
            os.unlink(root.at(change.path))


def _remove_if_empty(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise


def _move_drafts_in(plan: Plan) -> None:
    root, drafts = Root(plan.root), plan.outermost_drafts()
    for change in plan.changes:
        if (draft := drafts.get(change.path)) and root.reaches(draft) and disk.status_of(root.at(draft)):
            expected = None if _needs_removal(change) else change.before
            # Else someone has edited it since, and their edit stays.
            if matches(expected, root.observe(change.path)) and not root.find_alias(change.path):
                os.rename(root.at(draft), root.at(change.path))


def _remove_drafts(plan: Plan) -> None:
    root = Root(plan.root)
    for draft in filter(root.reaches, plan.outermost_drafts().values()):
        disk.remove(root.at(draft))


def _set_modes(plan: Plan, wanted: dict[str, int]) -> None:
    root = Root(plan.root)
    for path in sorted(wanted, reverse=True):
        working_mode = disk.unlocked(plan.modes[path][0])
        if root.folder_mode(path) == working_mode != wanted[path]:  # else it is done, gone, or was set by hand
            os.chmod(root.at(path), wanted[path])


def _syncs_at_once(plan: Plan) -> bool:
    return len(plan.changes) >= MANY_CHANGES and sys.platform == "linux"  # elsewhere sync() need not wait


def _sync(plan: Plan, changed: Iterable[str]) -> None:
    if _syncs_at_once(plan):
        os.sync()
        return
    root = Root(plan.root)
    for folder in {*map(paths.parent, changed), *plan.modes}:
        if root.folder_mode(folder) is not None:
            sync_folder(Path(root.at(folder)))


def _encode(plan: Plan) -> bytes:
    # Each dataclass becomes a list. `astuple` does the same, but its deep copy takes seconds on a large plan.
    return json.dumps(plan, default=lambda value: [getattr(value, field.name) for field in fields(value)]).encode()


def _load(journal: Path) -> Plan:
    try:
        root, token, changes, modes = json.loads(journal.read_bytes())
        return Plan(
            root,
            token,
            [Change(path, old and Entry(*old), new and Entry(*new)) for path, old, new in changes],
            {path: (old, new) for path, (old, new) in modes.items()},
        )
    except (ValueError, TypeError) as error:
        raise Damaged(
            f"cannot finish an interrupted write: {paths.shown(journal)} is damaged. Move it aside, then roll back"
        ) from error
