"""Making a scratch copy equal a tree. Nothing in the copy is precious, so whatever is in the way goes."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from . import disk, paths
from .model import FOLDER_MODE, Capture, Change, is_folder
from .objects import Objects


def capture_by_force(root: str, capture: Callable[[], Capture]) -> Capture:
    """Capture the copy, clearing away whatever has been made unreadable in it."""
    cleared: set[str] = set()
    while True:
        try:
            return capture()
        except PermissionError as error:
            path = os.path.normpath(error.filename)
            if path in cleared or not paths.within(os.path.dirname(path), root):
                raise
            cleared.add(path)
            os.chmod(os.path.dirname(path), disk.unlocked(os.lstat(os.path.dirname(path)).st_mode))
            disk.remove(path)


class Mirror:
    def __init__(self, objects: Objects, root: str) -> None:
        self._objects = objects
        self._root = root
        self._modes: dict[str, int] = {}  # each folder entered so far, and the mode to leave it with

    def apply(self, changes: list[Change]) -> None:
        emptied = {change.path for change in changes if is_folder(change.before) and not is_folder(change.after)}
        # Removals first: on a disk that ignores letter case, a later one could remove a file that was just created.
        for change in sorted(changes, key=lambda change: change.after is not None):
            path, entry = change.path, change.after
            if entry is None and paths.parent(path) in emptied:
                continue
            if entry and entry.kind == "dir":
                self._enter(path)
                self._modes[path] = stat.S_IMODE(entry.mode)
            else:
                self._enter(paths.parent(path))
                disk.remove(f"{self._root}/{path}")
                if entry:
                    disk.create(f"{self._root}/{path}", entry, self._objects.chunks(entry.digest, path))
        for folder, mode in reversed(self._modes.items()):
            if disk.folder_mode(f"{self._root}/{folder}") != mode:
                os.chmod(f"{self._root}/{folder}", mode)

    def _enter(self, folder: str) -> None:
        """Make sure of a real, writable folder."""
        if folder in self._modes:
            return
        if folder:
            self._enter(paths.parent(folder))
        location = f"{self._root}/{folder}"
        mode = disk.folder_mode(location)
        if mode is None:
            with suppress(FileNotFoundError):
                os.unlink(location)
            os.mkdir(location)
        elif mode != disk.unlocked(mode):
            os.chmod(location, disk.unlocked(mode))
        self._modes[folder] = FOLDER_MODE if mode is None else mode
