"""Change sets: a folder laid over a tree, with a list of paths to remove."""

import codecs
import os
import stat
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from ..base.errors import NotFound, Refused
from . import disk, paths
from .model import FOLDER_MODE, Entry, TreeId
from .scope import Scope
from .store import Store

DELETE_LIST = ".dshd-delete"
IGNORED_NAMES = (".DS_Store", ".git")
MAX_BYTES = 1 << 30
MAX_PATHS = 100_000
MAX_DELETE_LIST_BYTES = 16 << 20
MAX_LINK_HOPS = 40  # where the kernel gives up too
MAX_PROBLEMS_SHOWN = 100


def lay_over(
    store: Store, tree: TreeId, folder: Path, scope: Scope, *, skip: Scope, forbid: Callable[[str], str | None]
) -> TreeId:
    """`tree` without the listed paths, then with the folder's files. Raises Refused with all problems at once.

    Paths that `skip` holds or `scope` omits are passed over. `forbid` returns why a path may not be changed, or None.
    """
    if not folder.is_dir():
        raise NotFound(f"cannot use the change set {paths.shown(folder)}: there is no such folder")
    with disk.explaining(f"read the change set {folder}"):
        return _ChangeSet(store, folder.resolve(), scope, skip, forbid).lay_over(tree)


def leads_out(link: str, links: Mapping[str, str]) -> bool:
    """Whether following `link` leaves the root, or never ends."""
    reached: list[str] = []
    ahead = link.split("/")
    hops = 0
    while ahead:
        name = ahead.pop(0)
        if name == "..":
            if not reached:
                return True
            reached.pop()
        elif target := links.get("/".join([*reached, name])):
            hops += 1
            if target.startswith("/") or hops > MAX_LINK_HOPS:
                return True
            ahead = target.split("/") + ahead
        elif name not in ("", "."):
            reached.append(name)
    return False


def file_mode(source_mode: int, replaced: Entry | None) -> int:
    if replaced is None or replaced.kind != "file":
        return source_mode & 0o755 | 0o600  # writable by its owner only, and no less private than it came
    if not source_mode & 0o111:
        return replaced.mode & ~0o111
    if replaced.mode & 0o111:
        return replaced.mode
    return replaced.mode | (replaced.mode & 0o444) >> 2  # whoever may read it may run it


class _ChangeSet:
    def __init__(
        self, store: Store, folder: Path, scope: Scope, skip: Scope, forbid: Callable[[str], str | None]
    ) -> None:
        self._store = store
        self._folder = folder
        self._scope = scope
        self._skip = skip
        self._forbid = forbid
        self._problems: dict[str, str] = {}

    def lay_over(self, tree: TreeId) -> TreeId:
        contents = self._survey()
        with self._store.batch():  # a refused set leaves nothing in the store
            cleared = self._store.edit(tree, dict.fromkeys(self._removals(tree)))
            result = self._store.edit(cleared, self._additions(cleared, contents))
            self._check_outcome(tree, result)
            if self._problems:
                lines = [f"{path}: {problem}" for path, problem in sorted(self._problems.items())]
                raise self._refusal("\n  " + paths.some(lines, MAX_PROBLEMS_SHOWN, "\n  "))
            return result

    def _refusal(self, reason: str) -> Refused:
        return Refused(f"cannot use the change set {paths.shown(self._folder)}:{reason}")

    def _survey(self) -> dict[str, os.stat_result]:
        """Every path in the set, parents first, without reading any content."""
        contents: dict[str, os.stat_result] = {}
        folders, size = [""], 0
        while folders:
            folder = folders.pop()
            for name, status in (disk.scan(f"{self._folder}/{folder}") or {}).items():
                path, is_folder = paths.join(folder, name), stat.S_ISDIR(status.st_mode)
                paths.check_depth(path)
                if name in IGNORED_NAMES or path == DELETE_LIST or self._is_skipped(path, is_folder=is_folder):
                    continue
                contents[path] = status
                if is_folder:
                    folders.append(path)
                else:
                    size += status.st_size
            if len(contents) > MAX_PATHS:
                raise self._refusal(f" it holds more than {MAX_PATHS:,} files and folders")
            if size > MAX_BYTES:
                raise self._refusal(f" it is larger than {MAX_BYTES >> 30} GiB")
        return contents

    def _is_skipped(self, path: str, *, is_folder: bool = False) -> bool:
        return self._skip.holds(path, is_folder=is_folder) or self._scope.omits(path)

    def _objection(self, path: str, *, is_folder: bool = False) -> str | None:
        in_scope = self._scope.holds(path, is_folder=is_folder)
        return self._forbid(path) or (None if in_scope else "it is outside what snapshots hold")

    def _delete_list(self) -> list[str]:
        location = self._folder / DELETE_LIST
        status = disk.status_of(str(location))
        if status is None:
            return []
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_DELETE_LIST_BYTES:
            self._problems[DELETE_LIST] = f"it must be a plain file of at most {MAX_DELETE_LIST_BYTES >> 20} MiB"
            return []
        content = location.read_bytes()
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes it
            content = content.decode("utf-16", errors="replace").encode()
        lines = (os.fsdecode(line.strip()) for line in content.removeprefix(codecs.BOM_UTF8).splitlines())
        return [line for line in lines if line and not line.startswith("#")]

    def _removals(self, tree: TreeId) -> list[str]:
        listing = _listings(self._store, tree)
        removals: list[str] = []
        for line in self._delete_list():
            try:
                path = paths.normal(line)
                paths.check_depth(path)
            except Refused:
                path = ""
            folder, _, name = path.rpartition("/")
            if not path:
                self._problems[line] = f'{DELETE_LIST} takes only relative paths inside the home, without ".."'
            elif self._is_skipped(path):
                continue
            elif objection := self._objection(path):
                self._problems[path] = objection
            elif name not in listing(folder):
                self._problems[path] = f"{DELETE_LIST} lists it, but it is not there"
            else:
                removals.append(path)
        return removals

    def _additions(self, tree: TreeId, contents: dict[str, os.stat_result]) -> dict[str, Entry]:
        listing = _listings(self._store, tree)
        filled = set(map(paths.parent, contents))
        additions: dict[str, Entry] = {}
        blocked: dict[str, str] = {}  # folders of the set that cannot be entered, and why
        for path, status in contents.items():
            folder, _, name = path.rpartition("/")
            present, is_folder = listing(folder).get(name), stat.S_ISDIR(status.st_mode)
            problem = blocked.get(folder) or _clash(path, status, present)
            if is_folder and path in filled:  # judged by what it holds
                if problem:
                    blocked[path] = problem
            elif is_folder and not problem and (present or self._skip.leads_on(path)):
                continue
            elif problem := self._objection(path, is_folder=is_folder) or problem:
                self._problems[path] = problem
            else:
                additions[path] = self._copy(path, status, present)
        return additions

    def _copy(self, path: str, status: os.stat_result, replaced: Entry | None) -> Entry:
        if stat.S_ISDIR(status.st_mode):
            return Entry("dir", FOLDER_MODE, self._store.empty, 0)
        if stat.S_ISLNK(status.st_mode):
            return self._store.put_link(os.readlink(self._folder / path))
        return self._store.put_copy(self._folder / path, file_mode(status.st_mode, replaced))

    def _check_outcome(self, before: TreeId, after: TreeId) -> None:
        """What only shows in the result: the contents of removed folders, and where links lead."""
        for change in self._store.diff(before, after):
            if change.after is None and (reason := self._forbid(change.path)):
                self._problems[change.path] = reason
        old_links, links = self._store.links(before), self._store.links(after)
        for path, target in links.items():
            led_out_already = old_links.get(path) == target and leads_out(path, old_links)
            if leads_out(path, links) and not led_out_already:
                self._problems[path] = f"it is a link to {target}, which leads out of the home or in a circle"


def _listings(store: Store, tree: TreeId) -> Callable[[str], dict[str, Entry]]:
    """`store.listing` for many folders of one tree, reading each only once."""

    @cache
    def listing(folder: str) -> dict[str, Entry]:
        if not folder:
            return store.listing(tree)
        parent, _, name = folder.rpartition("/")
        entry = listing(parent).get(name)
        return store.listing(entry.digest) if entry and entry.kind == "dir" else {}

    return listing


def _clash(path: str, status: os.stat_result, present: Entry | None) -> str | None:
    """Why this cannot take the place of what is there."""
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return "it is a socket, pipe or device"
    replaces_link = present and present.kind == "link" and stat.S_ISREG(status.st_mode)
    if present and (replaces_link or is_folder != (present.kind == "dir")):
        kind = {"file": "file", "link": "symlink", "dir": "folder"}[present.kind]
        return f"{path} is a {kind} in the home. To replace it, list it in {DELETE_LIST}"
    return None
