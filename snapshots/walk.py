"""Turning a folder on disk into a tree."""

import hashlib
import os
import struct
import time
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

from . import disk, paths
from .model import FOLDER_MODE, IMPLIED_MODE, Capture, Entry, Locations
from .objects import Objects
from .scope import Scope, Statuses
from .statcache import Stamps, StatCache, is_settled
from .trees import Listing, Trees

MAX_READ_ATTEMPTS = 3
SQLITE_JOURNAL_SUFFIXES = ("-wal", "-journal")  # while one exists, the database file alone may be inconsistent

_pack_stamp = struct.Struct("=IQqdq").pack


class Walk:
    """One capture of one root. Runs inside a transaction."""

    def __init__(
        self,
        objects: Objects,
        trees: Trees,
        cache: StatCache,
        root: str,
        scope: Scope,
        locations: Locations,
        since_ns: int | None,
    ) -> None:
        self._objects = objects
        self._trees = trees
        self._cache = cache
        self._root = root
        self._scope = scope
        self._locations = locations
        self._relocated_parents = set(map(paths.parent, locations))
        self._since_ns = since_ns
        self._started_ns = time.time_ns()
        self._touched: list[str] = []
        self._torn: list[str] = []

    def run(self) -> Capture:
        if self._scope.includes(""):
            top = self._whole_folder("", FOLDER_MODE) or self._trees.save({})
        else:
            top = self._implied_folder("", exists=True)
        self._cache.finish(top.digest)
        return Capture(top.digest, tuple(sorted(self._touched)), tuple(sorted(self._torn)), self._cache.previous_tree)

    def _locate(self, path: str) -> str:
        return paths.locate(path, self._root, self._locations)

    def _implied_folder(self, folder: str, *, exists: bool) -> Entry:
        """Recorded even when missing, so that a tree does not depend on whether it is there."""
        children: Statuses = {}
        implied: Listing = {}
        for name in sorted(self._scope.leads_on(folder)):
            path = paths.join(folder, name)
            status = disk.status_of(self._locate(path)) if exists or path in self._locations else None
            if status and (self._scope.includes(path) or S_ISLNK(status.st_mode)):
                children[name] = status
            elif not self._scope.includes(path) and not self._scope.excludes(path, is_folder=True):
                implied[name] = self._implied_folder(path, exists=status is not None)
        return self._folder(folder, IMPLIED_MODE, children, implied)

    def _whole_folder(self, folder: str, mode: int) -> Entry | None:
        children = disk.scan(self._locate(folder))
        if children is None:
            return None
        if children:
            paths.check_depth(paths.join(folder, next(iter(children))))
        if folder in self._relocated_parents:
            for name, status in children.items():
                children[name] = disk.status_of(self._locate(paths.join(folder, name))) or status
        return self._folder(folder, mode, children, {})

    def _folder(self, folder: str, mode: int, children: Statuses, listing: Listing) -> Entry:
        children = self._scope.kept(folder, children)
        stamps: dict[str, bytes] = {}
        for name, status in children.items():  # the only loop that every unchanged file passes through
            kind = status.st_mode
            if S_ISREG(kind) or S_ISLNK(kind):
                stamps[name] = _pack_stamp(kind, status.st_ino, status.st_size, status.st_mtime, status.st_ctime_ns)
            elif S_ISDIR(kind) and (entry := self._whole_folder(paths.join(folder, name), S_IMODE(kind))):
                listing[name] = entry
        if (since := self._since_ns) is not None:
            self._touched += [paths.join(folder, name) for name in stamps if children[name].st_ctime_ns >= since]

        fingerprint = _fingerprint(stamps, listing)
        if unchanged := self._cache.visit(folder, fingerprint, mode):
            return unchanged
        leaves, settled = self._read_leaves(folder, children, stamps)
        entry = self._trees.save(listing | leaves, mode)
        self._cache.remember(folder, fingerprint if len(settled) == len(stamps) else None, entry, settled)
        return entry

    def _read_leaves(self, folder: str, children: Statuses, stamps: dict[str, bytes]) -> tuple[Listing, Stamps]:
        """The folder's files and links, and those of their stamps that can be trusted next time."""
        known = self._cache.stamps(folder)
        leaves: Listing = {}
        settled: Stamps = {}
        for name, stamp in stamps.items():
            status, path = children[name], paths.join(folder, name)
            known_stamp, known_digest = known.get(name, ("", ""))
            if S_ISLNK(status.st_mode):
                entry = self._objects.copy_link(self._locate(path))
            elif known_stamp == stamp.hex():
                entry = Entry("file", S_IMODE(status.st_mode), known_digest, status.st_size)
            else:
                entry = self._read_file(path, status)
            if name.endswith(SQLITE_JOURNAL_SUFFIXES) and (database := name.rpartition("-")[0]) in stamps:
                self._torn.append(paths.join(folder, database))
            if entry:
                leaves[name] = entry
                if entry.size == status.st_size and is_settled(status.st_ctime_ns, self._started_ns):
                    settled[name] = stamp.hex(), entry.digest
        return leaves, settled

    def _read_file(self, path: str, status: os.stat_result) -> Entry | None:
        """Store the file `path`, and read it again if it was written meanwhile. Returns None if it is gone."""
        location, entry = self._locate(path), None
        for _ in range(MAX_READ_ATTEMPTS):
            entry = self._objects.copy_file(location, S_IMODE(status.st_mode), status.st_size)
            before, status = status, disk.status_of(location) or status
            if (before.st_size, before.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
                return entry
        self._torn.append(path)
        return entry


def _fingerprint(stamps: dict[str, bytes], subfolders: Listing) -> bytes:
    """Stands for all that a folder's listing is made from."""
    names = "/".join(stamps) + "".join([f"\0{name}/{sub.mode}/{sub.digest}" for name, sub in subfolders.items()])
    return hashlib.sha256(names.encode(errors="surrogatepass") + b"\0\0" + b"".join(stamps.values())).digest()
