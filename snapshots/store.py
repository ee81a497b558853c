"""The store's public face. Any thread may call it: changes take turns, and reads wait for nothing."""

import copy
import os
import stat
import time
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from ..base.errors import DshdError, Refused
from . import retention, statcache
from .audit import Audit, describe
from .catalogue import Catalogue
from .database import Database
from .disk import explaining
from .mirror import Mirror, capture_by_force
from .model import Capture, Change, Entry, Locations, Snapshot, Stats, TreeId
from .objects import Objects
from .paths import locate, shown
from .scope import Scope
from .trees import EMPTY, Trees
from .walk import Walk
from .writer import Writer

UNRECORDED_SECONDS = 600  # how long pruning spares a capture that its caller may still read or record


class Store:
    empty: TreeId = EMPTY

    def __init__(self, folder: Path, *, keeps_content: bool = True) -> None:
        """Without content, its trees can be compared but not put back."""
        with explaining(f"open the snapshot store {folder}"):
            self._database = Database(folder)
        self._objects = Objects(self._database, keeps_content)
        self._trees = Trees(self._objects)
        self._catalogue = Catalogue(self._database)
        self._writer = Writer(self._objects, folder)
        self._unrecorded: dict[TreeId, float] = {}

    def close(self) -> None:
        self._database.close()

    def shelf(self, name: str) -> "Store":
        """The same trees and content, with a list of snapshots of its own."""
        view = copy.copy(self)
        view._catalogue = Catalogue(self._database, name)
        return view

    # Making trees

    def capture(
        self, root: Path, scope: Scope, *, locations: Locations | None = None, since_ns: int | None = None
    ) -> Capture:
        """Store what `scope` holds under `root`. `touched` lists files and links with a ctime of `since_ns` or more."""
        with explaining(f"take a snapshot of {root}"), self._database.exclusive():
            capture = self._capture(os.path.realpath(root), scope, locations or {}, since_ns)
            self._forget_old_captures()
            self._unrecorded[capture.tree] = time.monotonic()
            return capture

    def put_file(self, content: bytes, mode: int = 0o644) -> Entry:
        with self.batch():
            return Entry("file", stat.S_IMODE(mode), self._objects.put(content), len(content))

    def put_copy(self, file: Path, mode: int) -> Entry:
        """Like `put_file`, for a file of any size."""
        with explaining(f"copy {file}"), self.batch():
            entry = self._objects.copy_file(str(file), mode, file.lstat().st_size)
        if entry is None:
            raise DshdError(f"cannot copy {shown(file)}: it is no longer a file")
        return entry

    def put_link(self, target: str) -> Entry:
        if not target or "\0" in target:
            raise Refused(f"cannot make a link to {target!r}: that is not a path")
        with self.batch():
            return self._objects.put_link(os.fsencode(target))

    def edit(self, tree: TreeId, edits: Mapping[str, Entry | None]) -> TreeId:
        """Set paths, or remove them with None. A folder's entry grafts its subtree; missing parents are made."""
        with self.batch():
            return self._trees.edit(tree, edits)

    def batch(self) -> AbstractContextManager[None]:
        """Many puts and edits for the price of one commit. An error takes all of them back."""
        return self._database.transaction()

    # Reading trees

    def entry(self, tree: TreeId, path: str) -> Entry | None:
        return self._trees.entry(tree, path)

    def listing(self, tree: TreeId, folder: str = "") -> dict[str, Entry]:
        return self._trees.listing(tree, folder)

    def content(self, entry: Entry) -> bytes:
        if entry.kind == "dir":
            raise Refused("cannot read a folder as a file")
        return self._objects.read(entry.digest, f"the {entry.kind} {entry.digest[:12]}")

    def links(self, tree: TreeId) -> dict[str, str]:
        return dict(self._trees.links(tree))

    def diff(self, before: TreeId, after: TreeId) -> list[Change]:
        return self._trees.diff(before, after)

    # Putting trees on disk

    def mirror(self, tree: TreeId, root: Path, scope: Scope) -> None:
        """Make a scratch copy equal `tree`. Neither careful of what is there, nor durable."""
        location = os.path.realpath(root)
        with explaining(f"make a copy in {root}"), self._database.exclusive():
            os.makedirs(location, exist_ok=True)
            present = capture_by_force(location, lambda: self._capture(location, scope, {}))
            Mirror(self._objects, location).apply(self.diff(present.tree, tree))

    def write(self, root: Path, before: TreeId, after: TreeId, locations: Locations | None = None) -> None:
        """Apply the difference to a live root and its `locations`, as one write.

        Raises `Conflict` if a path on disk is as in neither tree. After `UnfinishedWriteError` the write is still
        pending, and after any other error nothing has changed.
        """
        location = os.path.realpath(root)
        with explaining(f"write to {root}"), self._database.exclusive():
            os.makedirs(location, exist_ok=True)
            self._writer.write(*_relocate_changes(self.diff(before, after), location, locations or {}))

    def finish_write(self) -> bool:
        """Complete or take back a write that was interrupted. False if there was none."""
        with explaining("finish an interrupted write"), self._database.exclusive():
            return self._writer.finish()

    # Snapshots

    def record(
        self,
        tree: TreeId,
        scope: Scope,
        *,
        reason: str,
        label: str | None = None,
        dsh_version: str | None = None,
        dsh_command: tuple[str, ...] = (),
    ) -> Snapshot:
        with self._database.exclusive():
            top = self._trees.folder(tree)
            snapshot = Snapshot(
                id=self._catalogue.new_id(),
                tree=tree,
                created=time.time(),
                reason=reason,
                label=label,
                dsh_version=dsh_version,
                dsh_command=dsh_command,
                scope=scope,
                files=top.files + top.links,
                size=top.size,
            )
            with self.batch():
                self._catalogue.add(snapshot)
            self._unrecorded.pop(tree, None)
            return snapshot

    def get(self, id: str) -> Snapshot:
        """By its id or the start of it, in any letter case."""
        return self._catalogue.find(id)

    def snapshots(self) -> list[Snapshot]:
        """Oldest first."""
        return self._catalogue.all()

    @property
    def revision(self) -> tuple[int, float | None]:
        """It differs once a snapshot has come or gone."""
        return self._catalogue.count_and_newest()

    def stats(self) -> Stats:
        return Stats(*self._catalogue.count_and_newest(), self._database.disk_bytes())

    # Upkeep

    def forget(self, ids: Collection[str]) -> None:
        """Their content goes with the next pruning."""
        with self._database.exclusive(), self.batch():
            for id in ids:
                self._catalogue.remove(id)

    def prune(self, *, spare: Collection[str], keep_last: int, keep_days: int, now: float) -> list[str]:
        """Drop old snapshots, then the content that nothing needs. Returns the ids dropped."""
        with self._database.exclusive():
            with self.batch():
                ids = retention.expired(
                    self.snapshots(), spare=spare, keep_last=keep_last, keep_days=keep_days, now=now
                )
                for id in ids:
                    self._catalogue.remove(id)
                statcache.forget_vanished_roots(self._database)
            audit = self._audit(read_content=False)
            self._objects.keep_only(audit.reached)
            self._database.shrink()
            return ids

    def verify(self) -> list[str]:
        """Read everything back. Returns the problems in plain words."""
        with self._database.exclusive():
            if problems := self._database.problems():
                return problems
            audit = self._audit(read_content=True)
            affected: dict[str, list[str]] = {}
            for snapshot in self._catalogue.of_every_shelf():
                for path in audit.faults(snapshot.tree):
                    affected.setdefault(path, []).append(snapshot.id)
            return [describe(path, ids) for path, ids in sorted(affected.items())]

    def _capture(self, root: str, scope: Scope, locations: Locations, since_ns: int | None = None) -> Capture:
        with self.batch():
            cache = statcache.StatCache(self._database, root)
            return Walk(self._objects, self._trees, cache, root, scope, locations, since_ns).run()

    def _forget_old_captures(self) -> None:
        oldest = time.monotonic() - UNRECORDED_SECONDS
        for tree in [tree for tree, captured in self._unrecorded.items() if captured <= oldest]:
            del self._unrecorded[tree]

    def _audit(self, *, read_content: bool) -> Audit:
        """Follow every tree in use, and arrange for the next capture to heal what is damaged."""
        audit = Audit(self._trees, self._objects.is_sound if read_content else lambda _: True)
        audit.visit(snapshot.tree for snapshot in self._catalogue.of_every_shelf())
        audit.visit(statcache.latest_captures(self._database))
        self._forget_old_captures()
        audit.visit(self._unrecorded)
        if audit.damaged:
            with self.batch():
                for digest in audit.damaged:
                    self._objects.mark_damaged(digest)
                statcache.forget_stamps(self._database)
        return audit


def _relocate_changes(changes: list[Change], root: str, locations: Locations) -> tuple[str, list[Change]]:
    """Return the deepest directory that holds `root` and every change on disk, and `changes` relative to it."""
    by_real_path = {locate(change.path, root, locations): change for change in changes}
    outside = [os.path.dirname(path) for path in by_real_path if not path.startswith(f"{root}/")]
    common_root = os.path.commonpath([root, *outside])
    prefix = os.path.join(common_root, "")
    return common_root, [replace(change, path=path.removeprefix(prefix)) for path, change in by_real_path.items()]
